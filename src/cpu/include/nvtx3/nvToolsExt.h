/* NVTX for C and C++. No profiler listens on the cpu device, so each function does what NVTX does
 * without one: nothing. */
#pragma once
#pragma GCC system_header

#include <stddef.h>
#include <stdint.h>

#define NVTX_VERSION 3
#define NVTX_EVENT_ATTRIB_STRUCT_SIZE ((uint16_t)sizeof(nvtxEventAttributes_t))
#define NVTX_NO_PUSH_POP_TRACKING (-2)

typedef uint64_t nvtxRangeId_t;
typedef struct nvtxDomainRegistration_st *nvtxDomainHandle_t;
typedef struct nvtxStringRegistration_st *nvtxStringHandle_t;

typedef enum nvtxColorType_t { NVTX_COLOR_UNKNOWN, NVTX_COLOR_ARGB } nvtxColorType_t;

typedef enum nvtxMessageType_t {
    NVTX_MESSAGE_UNKNOWN,
    NVTX_MESSAGE_TYPE_ASCII,
    NVTX_MESSAGE_TYPE_UNICODE,
    NVTX_MESSAGE_TYPE_REGISTERED,
} nvtxMessageType_t;

typedef enum nvtxPayloadType_t {
    NVTX_PAYLOAD_UNKNOWN,
    NVTX_PAYLOAD_TYPE_UNSIGNED_INT64,
    NVTX_PAYLOAD_TYPE_INT64,
    NVTX_PAYLOAD_TYPE_DOUBLE,
    NVTX_PAYLOAD_TYPE_UNSIGNED_INT32,
    NVTX_PAYLOAD_TYPE_INT32,
    NVTX_PAYLOAD_TYPE_FLOAT,
} nvtxPayloadType_t;

typedef union nvtxMessageValue_t {
    const char *ascii;
    const wchar_t *unicode;
    nvtxStringHandle_t registered;
} nvtxMessageValue_t;

typedef struct nvtxEventAttributes_v2 {
    uint16_t version, size;
    uint32_t category;
    int32_t colorType;
    uint32_t color;
    int32_t payloadType, reserved0;
    union {
        uint64_t ullValue;
        int64_t llValue;
        double dValue;
        uint32_t uiValue;
        int32_t iValue;
        float fValue;
    } payload;
    int32_t messageType;
    nvtxMessageValue_t message;
} nvtxEventAttributes_t;

#define __KL_NVTX(Result, name, result, ...)                                                       \
    static inline Result name(__VA_ARGS__) {                                                       \
        return result;                                                                             \
    }

/* Defines the forms for a narrow and a wide string, which comes after any other parameters. */
#define __KL_NVTX_TEXT(Result, name, result, ...)                                                  \
    __KL_NVTX(Result, name##A, result, ##__VA_ARGS__, const char *__text)                          \
    __KL_NVTX(Result, name##W, result, ##__VA_ARGS__, const wchar_t *__text)

#define __KL_NVTX_EVENT(Result, name, result)                                                      \
    __KL_NVTX_TEXT(Result, nvtx##name, result)                                                     \
    __KL_NVTX(Result, nvtx##name##Ex, result, const nvtxEventAttributes_t *__event)                \
    __KL_NVTX(Result, nvtxDomain##name##Ex, result, nvtxDomainHandle_t __domain,                   \
              const nvtxEventAttributes_t *__event)

__KL_NVTX_EVENT(void, Mark, );
__KL_NVTX_EVENT(nvtxRangeId_t, RangeStart, 0);
__KL_NVTX_EVENT(int, RangePush, NVTX_NO_PUSH_POP_TRACKING);
__KL_NVTX(void, nvtxRangeEnd, , nvtxRangeId_t __range);
__KL_NVTX(void, nvtxDomainRangeEnd, , nvtxDomainHandle_t __domain, nvtxRangeId_t __range);
__KL_NVTX(int, nvtxRangePop, NVTX_NO_PUSH_POP_TRACKING, void);
__KL_NVTX(int, nvtxDomainRangePop, NVTX_NO_PUSH_POP_TRACKING, nvtxDomainHandle_t __domain);
__KL_NVTX(void, nvtxInitialize, , const void *__reserved);
__KL_NVTX(void, nvtxDomainDestroy, , nvtxDomainHandle_t __domain);
__KL_NVTX_TEXT(nvtxDomainHandle_t, nvtxDomainCreate, NULL);
__KL_NVTX_TEXT(nvtxStringHandle_t, nvtxDomainRegisterString, NULL, nvtxDomainHandle_t __domain);
__KL_NVTX_TEXT(void, nvtxDomainNameCategory, , nvtxDomainHandle_t __domain, uint32_t __category);
__KL_NVTX_TEXT(void, nvtxNameCategory, , uint32_t __category);
__KL_NVTX_TEXT(void, nvtxNameOsThread, , uint32_t __thread_id);

#define nvtxMark nvtxMarkA
#define nvtxRangeStart nvtxRangeStartA
#define nvtxRangePush nvtxRangePushA
#define nvtxDomainCreate nvtxDomainCreateA
#define nvtxDomainRegisterString nvtxDomainRegisterStringA
#define nvtxDomainNameCategory nvtxDomainNameCategoryA
#define nvtxNameCategory nvtxNameCategoryA
#define nvtxNameOsThread nvtxNameOsThreadA

/* Copies and sets. Each works on a box of bytes, of which a plain copy is the case with one row. */
#include "cpu/host/host.h"
#include "cpu/run/device.h"
#include "cpu/runtime/array.h"
#include "cpu/runtime/heap.h"
#include "cpu/runtime/work.h"

#include <string.h>

typedef struct cudaExtent extent;
typedef struct cudaPos position;

/* The source or the destination of a box. */
typedef struct side {
    char *start;
    size_t pitch, rows; /* the bytes from row to row, and the rows from slice to slice */
} side;

/* How a call is ordered: a blocking one shows the output and the fault of earlier kernels. */
typedef struct order {
    cudaStream_t stream;
    bool blocks;
} order;

static const order BLOCKING = {.blocks = true};

static order on(cudaStream_t stream) {
    return (order){.stream = stream};
}

static side rows_at(const void *start, size_t pitch) {
    return (side){(char *)start, pitch, 0};
}

static char *row_of(side s, size_t y, size_t z) {
    return s.start + (z * s.rows + y) * s.pitch;
}

static bool is_empty(extent box) {
    return !box.width || !box.height || !box.depth;
}

/* Returns whether `count` items from `first` on are among `total`. */
static bool fits(size_t first, size_t count, size_t total) {
    return first <= total && count <= total - first;
}

/* Returns the bytes from the first of a box to its last, or SIZE_MAX if they are too many. */
static size_t span_of(side s, extent box) {
    size_t span;
    bool overflows = __builtin_mul_overflow(box.depth - 1, s.rows, &span) ||
                     __builtin_add_overflow(span, box.height - 1, &span) ||
                     __builtin_mul_overflow(span, s.pitch, &span) ||
                     __builtin_add_overflow(span, box.width, &span);
    return overflows ? SIZE_MAX : span;
}

/* A GPU would let a copy or set run on into whatever follows an array of the call. */
static bool stays_in_array(const void *start, size_t size) {
    const kl_loans *loans = kl_runtime_is_unchecked() ? NULL : kl_cpu_host_get()->loans();
    size_t room = 0;
    for (size_t i = 0; loans && i < loans->count; i++) {
        kl_extent array = loans->items[i];
        size_t offset = (uintptr_t)start - array.start;
        if (array.size == SIZE_MAX ? !offset : offset < array.size && array.size - offset > room)
            room = array.size - offset;
    }
    if (!room || size <= room)
        return true;
    kl_runtime_note_fault(kl_error_because(
        KL_REASON_BAD_ADDRESS,
        kl_error_new(KL_ERROR_DEVICE,
                     "a copy or set of %zu bytes runs past the end of an array, which has %zu from "
                     "there on\n  fix: check the size, which counts bytes",
                     size, room)));
    return false;
}

/* Returns whether a copy may use these bytes. An address in the heap decides for itself, whatever
 * the kind of the copy says. */
static bool can_copy(kl_heap_block block, side s, extent box, bool must_be_on_device) {
    size_t span = span_of(s, box);
    if (block.kind != KL_HEAP_UNKNOWN)
        return kl_heap_covers(block, s.start, span);
    return s.start && span <= PTRDIFF_MAX && stays_in_array(s.start, span) &&
           !(must_be_on_device && kl_runtime_is_program());
}

static bool is_device_only(kl_heap_block block) {
    return block.kind == KL_HEAP_DEVICE || block.kind == KL_HEAP_VARIABLE ||
           block.kind == KL_HEAP_ARRAY;
}

/* A const variable lies in read-only pages, so the write is guarded. */
static bool write_variable(void *to, const void *from, size_t size) {
    kl_device *device = kl_cpu_device();
    kl_error *err = device->ops->copy(device, to, from, size);
    bool is_written = !err;
    kl_error_free(err);
    return is_written;
}

typedef struct box_copy {
    side to, from;
    extent box;
    bool waits, is_to_variable;
} box_copy;

static cudaError_t run_copy(const void *data) {
    const box_copy *c = data;
    cudaError_t status = c->waits ? kl_runtime_synchronize() : cudaSuccess;
    for (size_t z = 0; !status && z < c->box.depth; z++) {
        for (size_t y = 0; !status && y < c->box.height; y++) {
            char *to = row_of(c->to, y, z), *from = row_of(c->from, y, z);
            if (!c->is_to_variable)
                memmove(to, from, c->box.width);
            else if (!write_variable(to, from, c->box.width))
                status = cudaErrorInvalidValue;
        }
    }
    return status;
}

static cudaError_t copy_box(side to, side from, extent box, enum cudaMemcpyKind kind, order when) {
    KL_TRY(kl_runtime_enter_stream(when.stream));
    if (is_empty(box))
        return cudaSuccess;
    KL_REQUIRE((unsigned)kind <= cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection);
    KL_REQUIRE(box.width <= to.pitch && box.width <= from.pitch,
               box.height > 1 ? cudaErrorInvalidPitchValue : cudaErrorInvalidValue);
    kl_heap_block target = kl_heap_find(to.start), source = kl_heap_find(from.start);
    bool within = kind == cudaMemcpyDeviceToDevice;
    KL_REQUIRE(can_copy(target, to, box, within || kind == cudaMemcpyHostToDevice),
               cudaErrorInvalidValue);
    KL_REQUIRE(can_copy(source, from, box, within || kind == cudaMemcpyDeviceToHost),
               cudaErrorInvalidValue);

    /* Even a blocking copy does not wait if it stays on the device. */
    bool stays_on_device = is_device_only(target) && is_device_only(source);
    box_copy copy = {to, from, box, .waits = when.blocks && !stays_on_device,
                     .is_to_variable = target.kind == KL_HEAP_VARIABLE};
    return kl_work_submit(when.stream, (stream_work){run_copy, &copy, sizeof copy});
}

static cudaError_t copy_bytes(void *to, const void *from, size_t size, enum cudaMemcpyKind kind,
                              order when) {
    return copy_box(rows_at(to, size), rows_at(from, size), (extent){size, 1, 1}, kind, when);
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t size, enum cudaMemcpyKind kind) {
    return copy_bytes(to, from, size, kind, BLOCKING);
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    return copy_bytes(to, from, size, kind, on(stream));
}

cudaError_t cudaMemcpyPeerAsync(void *to, int to_device, const void *from, int from_device,
                                size_t size, cudaStream_t stream) {
    KL_REQUIRE(to_device == 0 && from_device == 0, cudaErrorInvalidDevice);
    return copy_bytes(to, from, size, cudaMemcpyDeviceToDevice, on(stream));
}

cudaError_t cudaMemcpyPeer(void *to, int to_device, const void *from, int from_device,
                           size_t size) {
    return cudaMemcpyPeerAsync(to, to_device, from, from_device, size, NULL);
}

cudaError_t cudaMemcpy2D(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                         size_t width, size_t height, enum cudaMemcpyKind kind) {
    extent box = {width, height, 1};
    return copy_box(rows_at(to, to_pitch), rows_at(from, from_pitch), box, kind, BLOCKING);
}

cudaError_t cudaMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                              size_t width, size_t height, enum cudaMemcpyKind kind,
                              cudaStream_t stream) {
    extent box = {width, height, 1};
    return copy_box(rows_at(to, to_pitch), rows_at(from, from_pitch), box, kind, on(stream));
}

/* Device variables */

static cudaError_t find_variable(const void *symbol, kl_extent *variable) {
    KL_TRY(kl_runtime_enter());
    *variable = kl_runtime_find_variable(symbol);
    KL_REQUIRE(variable->size, cudaErrorInvalidSymbol);
    return cudaSuccess;
}

cudaError_t cudaGetSymbolAddress(void **pointer, const void *symbol) {
    kl_extent variable;
    KL_TRY(find_variable(symbol, &variable));
    KL_REQUIRE(pointer, cudaErrorInvalidValue);
    *pointer = (void *)variable.start;
    return cudaSuccess;
}

cudaError_t cudaGetSymbolSize(size_t *size, const void *symbol) {
    kl_extent variable;
    KL_TRY(find_variable(symbol, &variable));
    KL_REQUIRE(size, cudaErrorInvalidValue);
    *size = variable.size;
    return cudaSuccess;
}

/* direction is the kind of a copy between the host and the device that goes the same way. */
static bool suits(enum cudaMemcpyKind kind, enum cudaMemcpyKind direction) {
    return kind == direction || kind == cudaMemcpyDeviceToDevice || kind == cudaMemcpyDefault;
}

static cudaError_t copy_symbol(const void *symbol, size_t offset, const void *other, size_t size,
                               enum cudaMemcpyKind kind, enum cudaMemcpyKind direction,
                               order when) {
    if (!size)
        return cudaSuccess;
    kl_extent variable;
    KL_TRY(find_variable(symbol, &variable));
    KL_REQUIRE(fits(offset, size, variable.size), cudaErrorInvalidValue);
    KL_REQUIRE(suits(kind, direction), cudaErrorInvalidMemcpyDirection);
    void *inside = (void *)(variable.start + offset);
    if (direction == cudaMemcpyHostToDevice)
        return copy_bytes(inside, other, size, kind, when);
    return copy_bytes((void *)other, inside, size, kind, when);
}

cudaError_t cudaMemcpyToSymbol(const void *symbol, const void *from, size_t size, size_t offset,
                               enum cudaMemcpyKind kind) {
    return copy_symbol(symbol, offset, from, size, kind, cudaMemcpyHostToDevice, BLOCKING);
}

cudaError_t cudaMemcpyToSymbolAsync(const void *symbol, const void *from, size_t size,
                                    size_t offset, enum cudaMemcpyKind kind, cudaStream_t stream) {
    return copy_symbol(symbol, offset, from, size, kind, cudaMemcpyHostToDevice, on(stream));
}

cudaError_t cudaMemcpyFromSymbol(void *to, const void *symbol, size_t size, size_t offset,
                                 enum cudaMemcpyKind kind) {
    return copy_symbol(symbol, offset, to, size, kind, cudaMemcpyDeviceToHost, BLOCKING);
}

cudaError_t cudaMemcpyFromSymbolAsync(void *to, const void *symbol, size_t size, size_t offset,
                                      enum cudaMemcpyKind kind, cudaStream_t stream) {
    return copy_symbol(symbol, offset, to, size, kind, cudaMemcpyDeviceToHost, on(stream));
}

/* Boxes in arrays and in pitched memory. From here on an x and a width count bytes. */

static cudaError_t side_in_array(cudaArray_const_t array, position at, extent box, side *out) {
    KL_REQUIRE(kl_heap_has(KL_HEAP_ARRAY, array), cudaErrorInvalidResourceHandle);
    KL_REQUIRE(fits(at.x, box.width, array->pitch) && fits(at.y, box.height, array->rows) &&
                   fits(at.z, box.depth, array->slices),
               cudaErrorInvalidValue);
    *out = (side){(char *)array->data, array->pitch, array->rows};
    out->start = row_of(*out, at.y, at.z) + at.x;
    return cudaSuccess;
}

static cudaError_t side_in_memory(struct cudaPitchedPtr pitched, position at, extent box,
                                  side *out) {
    KL_REQUIRE(box.width <= pitched.pitch, cudaErrorInvalidPitchValue);
    KL_REQUIRE(fits(at.x, box.width, pitched.pitch), cudaErrorInvalidValue);
    bool has_slices = at.z || box.depth > 1;
    KL_REQUIRE(!has_slices || fits(at.y, box.height, pitched.ysize), cudaErrorInvalidValue);
    *out = (side){pitched.ptr, pitched.pitch, pitched.ysize};
    out->start = row_of(*out, at.y, at.z) + at.x;
    return cudaSuccess;
}

/* Makes a side of a 3D copy, whose position in an array counts elements. */
static cudaError_t side_in_either(cudaArray_const_t array, struct cudaPitchedPtr pitched,
                                  position at, extent box, side *out) {
    if (!array)
        return side_in_memory(pitched, at, box, out);
    KL_REQUIRE(at.x <= array->extent.width, cudaErrorInvalidValue);
    at.x *= array->element_size;
    return side_in_array(array, at, box, out);
}

static cudaError_t copy_3d(const struct cudaMemcpy3DParms *copy, order when) {
    KL_REQUIRE(copy, cudaErrorInvalidValue);
    extent box = copy->extent;
    if (is_empty(box))
        return cudaSuccess;
    cudaArray_const_t target = copy->dstArray, source = copy->srcArray;
    KL_REQUIRE(!target != !copy->dstPtr.ptr && !source != !copy->srcPtr.ptr, cudaErrorInvalidValue);
    KL_REQUIRE(!target || kl_heap_has(KL_HEAP_ARRAY, target), cudaErrorInvalidResourceHandle);
    KL_REQUIRE(!source || kl_heap_has(KL_HEAP_ARRAY, source), cudaErrorInvalidResourceHandle);
    KL_REQUIRE(!target || suits(copy->kind, cudaMemcpyHostToDevice),
               cudaErrorInvalidMemcpyDirection);
    KL_REQUIRE(!source || suits(copy->kind, cudaMemcpyDeviceToHost),
               cudaErrorInvalidMemcpyDirection);
    KL_REQUIRE(!target || !source || target->element_size == source->element_size,
               cudaErrorInvalidValue);
    size_t element_size = target ? target->element_size : source ? source->element_size : 1;
    KL_REQUIRE(!__builtin_mul_overflow(box.width, element_size, &box.width), cudaErrorInvalidValue);
    side to, from;
    KL_TRY(side_in_either(target, copy->dstPtr, copy->dstPos, box, &to));
    KL_TRY(side_in_either(source, copy->srcPtr, copy->srcPos, box, &from));
    return copy_box(to, from, box, copy->kind, when);
}

cudaError_t cudaMemcpy3D(const struct cudaMemcpy3DParms *copy) {
    return copy_3d(copy, BLOCKING);
}

cudaError_t cudaMemcpy3DAsync(const struct cudaMemcpy3DParms *copy, cudaStream_t stream) {
    return copy_3d(copy, on(stream));
}

static cudaError_t copy_array_rows(cudaArray_const_t array, position at, side other, extent box,
                                   enum cudaMemcpyKind kind, enum cudaMemcpyKind direction,
                                   order when) {
    KL_REQUIRE(suits(kind, direction), cudaErrorInvalidMemcpyDirection);
    side inside;
    KL_TRY(side_in_array(array, at, box, &inside));
    if (direction == cudaMemcpyHostToDevice)
        return copy_box(inside, other, box, kind, when);
    return copy_box(other, inside, box, kind, when);
}

cudaError_t cudaMemcpy2DToArray(cudaArray_t to, size_t x, size_t y, const void *from, size_t pitch,
                                size_t width, size_t height, enum cudaMemcpyKind kind) {
    return copy_array_rows(to, (position){x, y, 0}, rows_at(from, pitch),
                           (extent){width, height, 1}, kind, cudaMemcpyHostToDevice, BLOCKING);
}

cudaError_t cudaMemcpy2DToArrayAsync(cudaArray_t to, size_t x, size_t y, const void *from,
                                     size_t pitch, size_t width, size_t height,
                                     enum cudaMemcpyKind kind, cudaStream_t stream) {
    return copy_array_rows(to, (position){x, y, 0}, rows_at(from, pitch),
                           (extent){width, height, 1}, kind, cudaMemcpyHostToDevice, on(stream));
}

cudaError_t cudaMemcpy2DFromArray(void *to, size_t pitch, cudaArray_const_t from, size_t x,
                                  size_t y, size_t width, size_t height, enum cudaMemcpyKind kind) {
    return copy_array_rows(from, (position){x, y, 0}, rows_at(to, pitch),
                           (extent){width, height, 1}, kind, cudaMemcpyDeviceToHost, BLOCKING);
}

cudaError_t cudaMemcpy2DFromArrayAsync(void *to, size_t pitch, cudaArray_const_t from, size_t x,
                                       size_t y, size_t width, size_t height,
                                       enum cudaMemcpyKind kind, cudaStream_t stream) {
    return copy_array_rows(from, (position){x, y, 0}, rows_at(to, pitch),
                           (extent){width, height, 1}, kind, cudaMemcpyDeviceToHost, on(stream));
}

cudaError_t cudaMemcpy2DArrayToArray(cudaArray_t to, size_t to_x, size_t to_y,
                                     cudaArray_const_t from, size_t from_x, size_t from_y,
                                     size_t width, size_t height, enum cudaMemcpyKind kind) {
    KL_REQUIRE(suits(kind, cudaMemcpyDeviceToDevice), cudaErrorInvalidMemcpyDirection);
    extent box = {width, height, 1};
    side source;
    KL_TRY(side_in_array(from, (position){from_x, from_y, 0}, box, &source));
    return copy_array_rows(to, (position){to_x, to_y, 0}, source, box, kind, cudaMemcpyHostToDevice,
                           BLOCKING);
}

/* Copies bytes that start in one row of an array, and run on into the next ones. */
static cudaError_t copy_array_bytes(cudaArray_const_t array, position at, const void *other,
                                    size_t size, enum cudaMemcpyKind kind,
                                    enum cudaMemcpyKind direction, order when) {
    KL_REQUIRE(suits(kind, direction), cudaErrorInvalidMemcpyDirection);
    side inside;
    KL_TRY(side_in_array(array, at, (extent){1, 1, 1}, &inside));
    if (direction == cudaMemcpyHostToDevice)
        return copy_bytes(inside.start, other, size, kind, when);
    return copy_bytes((void *)other, inside.start, size, kind, when);
}

cudaError_t cudaMemcpyToArray(cudaArray_t to, size_t x, size_t y, const void *from, size_t size,
                              enum cudaMemcpyKind kind) {
    return copy_array_bytes(to, (position){x, y, 0}, from, size, kind, cudaMemcpyHostToDevice,
                            BLOCKING);
}

cudaError_t cudaMemcpyToArrayAsync(cudaArray_t to, size_t x, size_t y, const void *from,
                                   size_t size, enum cudaMemcpyKind kind, cudaStream_t stream) {
    return copy_array_bytes(to, (position){x, y, 0}, from, size, kind, cudaMemcpyHostToDevice,
                            on(stream));
}

cudaError_t cudaMemcpyFromArray(void *to, cudaArray_const_t from, size_t x, size_t y, size_t size,
                                enum cudaMemcpyKind kind) {
    return copy_array_bytes(from, (position){x, y, 0}, to, size, kind, cudaMemcpyDeviceToHost,
                            BLOCKING);
}

cudaError_t cudaMemcpyFromArrayAsync(void *to, cudaArray_const_t from, size_t x, size_t y,
                                     size_t size, enum cudaMemcpyKind kind, cudaStream_t stream) {
    return copy_array_bytes(from, (position){x, y, 0}, to, size, kind, cudaMemcpyDeviceToHost,
                            on(stream));
}

/* Sets */

typedef struct box_set {
    side to;
    extent box;
    unsigned value;
    size_t value_size;
} box_set;

static cudaError_t run_set(const void *data) {
    const box_set *s = data;
    for (size_t z = 0; z < s->box.depth; z++) {
        for (size_t y = 0; y < s->box.height; y++) {
            char *row = row_of(s->to, y, z);
            if (s->value_size == 1)
                memset(row, (int)s->value, s->box.width);
            else
                for (size_t x = 0; x < s->box.width; x += s->value_size)
                    memcpy(row + x, &s->value, s->value_size);
        }
    }
    return cudaSuccess;
}

cudaError_t kl_runtime_set(struct cudaPitchedPtr pitched, unsigned value, size_t value_size,
                           extent box, cudaStream_t stream) {
    KL_TRY(kl_runtime_enter_stream(stream));
    if (is_empty(box))
        return cudaSuccess;
    side to = {pitched.ptr, pitched.pitch, pitched.ysize};
    KL_REQUIRE(box.width <= to.pitch || (box.height == 1 && box.depth == 1), cudaErrorInvalidValue);
    KL_REQUIRE(box.height <= to.rows || box.depth == 1, cudaErrorInvalidValue);
    KL_REQUIRE(kl_heap_is_on_device(to.start, span_of(to, box)), cudaErrorInvalidValue);
    KL_REQUIRE(stays_in_array(to.start, span_of(to, box)), cudaErrorInvalidValue);
    box_set set = {to, box, value, value_size};
    return kl_work_submit(stream, (stream_work){run_set, &set, sizeof set});
}

cudaError_t cudaMemset3DAsync(struct cudaPitchedPtr pitched, int value, extent box,
                              cudaStream_t stream) {
    return kl_runtime_set(pitched, (unsigned)value, 1, box, stream);
}

cudaError_t cudaMemset3D(struct cudaPitchedPtr pitched, int value, extent box) {
    return cudaMemset3DAsync(pitched, value, box, NULL);
}

cudaError_t cudaMemset2DAsync(void *pointer, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
    struct cudaPitchedPtr pitched = {pointer, pitch, width, height};
    return cudaMemset3DAsync(pitched, value, (extent){width, height, 1}, stream);
}

cudaError_t cudaMemset2D(void *pointer, size_t pitch, int value, size_t width, size_t height) {
    return cudaMemset2DAsync(pointer, pitch, value, width, height, NULL);
}

cudaError_t cudaMemsetAsync(void *pointer, int value, size_t size, cudaStream_t stream) {
    return cudaMemset2DAsync(pointer, size, value, size, 1, stream);
}

cudaError_t cudaMemset(void *pointer, int value, size_t size) {
    return cudaMemset2DAsync(pointer, size, value, size, 1, NULL);
}

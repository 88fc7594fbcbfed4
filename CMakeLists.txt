cmake_minimum_required(VERSION 3.18)

file(STRINGS include/kernlink.h version_line REGEX "^#define KL_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(kernlink VERSION ${version} LANGUAGES C)

option(KERNLINK_PYTHON "Build the Python extension" OFF)
option(KERNLINK_TESTS "Build the C tests" OFF)
option(KERNLINK_WERROR "Treat warnings as errors" OFF)
option(KERNLINK_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(KERNLINK_SANITIZE_THREADS "Build with ThreadSanitizer instead" OFF)
option(KERNLINK_FUZZ "Build the fuzzer too, which needs clang and KERNLINK_TESTS" OFF)
option(KERNLINK_COVERAGE "Count the lines that run, for gcov" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wstrict-prototypes
                    -Wmissing-prototypes -Wvla -fno-plt)
if(KERNLINK_WERROR)
  add_compile_options(-Werror)
endif()
if(KERNLINK_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()
if(KERNLINK_SANITIZE_THREADS)
  add_compile_options(-fsanitize=thread)
  add_link_options(-fsanitize=thread)
endif()
if(KERNLINK_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
if(KERNLINK_COVERAGE)
  set(coverage_options --coverage -fprofile-update=prefer-atomic)
  add_link_options(--coverage)
endif()

if(SKBUILD)
  set(CMAKE_INSTALL_LIBDIR lib)
endif()
include(GNUInstallDirs)
find_package(Threads REQUIRED)

# src/library/build/home.c looks for include/ and these two folders, in an install or in the build folder.
file(RELATIVE_PATH library_dir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
set(extension_dir share/kernlink/extension)
set_source_files_properties(src/library/build/home.c PROPERTIES COMPILE_DEFINITIONS
                            "KL_LIBDIR=\"${library_dir}\";KL_EXTENSION_DIR=\"${extension_dir}\"")
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include SYMBOLIC)
include(cmake/forward.cmake)

# A wheel is optimised at link time, because a launch crosses many small functions in different files.
if(SKBUILD)
  include(CheckIPOSupported)
  check_ipo_supported(RESULT CMAKE_INTERPROCEDURAL_OPTIMIZATION)
endif()
# `make test` links the C tests from the objects of the wheel. Those objects then hold machine code
# as well, so that each test program links at once and without the link-time optimiser.
if(CMAKE_INTERPROCEDURAL_OPTIMIZATION AND KERNLINK_TESTS AND CMAKE_C_COMPILER_ID STREQUAL GNU)
  add_compile_options(-ffat-lto-objects)
  set(without_lto -fno-lto)
endif()

# The library is every layer below the command and the Python extension, which link it statically.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER core_sources EXCLUDE REGEX "/src/(cli|python|compile/linker|cpu/runtime)/[^/]*$")
add_library(kernlink_objects OBJECT ${core_sources})
target_include_directories(kernlink_objects PRIVATE include src)
target_compile_options(kernlink_objects PRIVATE ${coverage_options})
include(cmake/embed.cmake)
# The cache keys of cpu code and of built libraries hold a digest of kernlink's own sources. Most
# folders have a part in that output, so the digest covers the whole library and needs no list.
file(GLOB_RECURSE digest_sources RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS
     include/*.h include/*.hpp src/*.c src/*.h src/compile/include/*)
list(FILTER digest_sources EXCLUDE REGEX "^src/(cli|python|extension/include)/")
kernlink_embed(kl_host_headers src/cpu/include DIGEST ${digest_sources})
kernlink_embed(kl_builder_files src/library/build/runtime DIGEST ${digest_sources})
kernlink_embed(kl_peer_headers src/compile/include)
kernlink_embed(kl_op_sources src/ops/kernels)

# kernlink-link runs nvJitLink. The library embeds the program, so that the two cannot be separated.
add_executable(kernlink-link src/compile/linker/main.c)
target_include_directories(kernlink-link PRIVATE include src)
target_compile_options(kernlink-link PRIVATE -fno-sanitize=all)
target_link_options(kernlink-link PRIVATE -fno-sanitize=all -s)
target_link_libraries(kernlink-link PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
kernlink_embed(kl_linker_program PROGRAM kernlink-link)

# libsupc++ has the demangler.
set(core_libraries Threads::Threads ${CMAKE_DL_LIBS} m -l:libsupc++.a)

add_library(kernlink_core STATIC $<TARGET_OBJECTS:kernlink_objects>)
target_include_directories(kernlink_core PUBLIC include src)
target_link_libraries(kernlink_core PUBLIC ${core_libraries})

# libkernlink_gemm.a holds what users' own code links for a GPU: kl_gemm, and the host's side of checks.
string(CONCAT gemm_pattern "/src/((gemm|base|toolkit)/|device/cuda|tensor/(dtype|overlap|tensor)\\.c"
       "|check/(finding|report)\\.c|library/checked_launch\\.c)[^/]*$")
if(KERNLINK_SANITIZE OR KERNLINK_SANITIZE_THREADS)
  # Nobody installs these builds, so the archive reuses the library's objects.
  add_library(kernlink_gemm STATIC "$<FILTER:$<TARGET_OBJECTS:kernlink_objects>,INCLUDE,${gemm_pattern}>")
  set_target_properties(kernlink_gemm PROPERTIES LINKER_LANGUAGE C)
else()
  # The archive needs objects of its own: it must export nothing, and must hold no code for a
  # link-time optimiser or for gcov, which would tie it to this compiler.
  set(gemm_sources ${core_sources})
  list(FILTER gemm_sources INCLUDE REGEX ${gemm_pattern})
  add_library(kernlink_gemm STATIC ${gemm_sources})
  target_include_directories(kernlink_gemm PRIVATE include src)
  target_compile_definitions(kernlink_gemm PRIVATE KL_API=)
  # clang-tidy would otherwise analyse these sources twice.
  set_target_properties(kernlink_gemm PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()
set_target_properties(kernlink_gemm PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF
                      ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${library_dir})

# libkernlink_cpu.a is the CUDA runtime of the cpu device, for users' programs and libraries. Like
# the other archive it exports nothing, and needs no sanitizer or link-time optimiser.
file(GLOB runtime_sources CONFIGURE_DEPENDS src/cpu/runtime/*.c)
file(GLOB below_runtime CONFIGURE_DEPENDS src/base/*.c src/symbol/*.c src/cpu/host/*.c
     src/cpu/run/*.c src/cpu/check/*.c src/check/report*.c src/device/loans.c)
add_library(kernlink_runtime OBJECT ${runtime_sources})
add_library(kernlink_cpu STATIC $<TARGET_OBJECTS:kernlink_runtime> ${below_runtime} src/image/elf.c
            src/image/import_host.c)
foreach(target kernlink_runtime kernlink_cpu)
  target_include_directories(${target} PRIVATE include src)
  target_compile_definitions(${target} PRIVATE KL_API=)
  target_compile_options(${target} PRIVATE -O2 -fno-sanitize=all)
  set_target_properties(${target} PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF)
endforeach()
set_target_properties(kernlink_cpu PROPERTIES EXPORT_COMPILE_COMMANDS OFF
                      ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${library_dir})
if(NOT KERNLINK_FUZZ AND NOT KERNLINK_SANITIZE_THREADS)  # their tests build no library
  add_dependencies(kernlink_gemm kernlink_cpu)
endif()
add_dependencies(kernlink_core kernlink_gemm kernlink_forward)

set(version_map ${PROJECT_SOURCE_DIR}/src/kernlink.map)
add_library(kernlink SHARED $<TARGET_OBJECTS:kernlink_objects>)
target_include_directories(kernlink PUBLIC include)
target_link_libraries(kernlink PRIVATE ${core_libraries})
target_link_options(kernlink PRIVATE "LINKER:--version-script=${version_map}" ${without_lto})
add_dependencies(kernlink kernlink_gemm)
set_target_properties(kernlink PROPERTIES SOVERSION 0 LINK_DEPENDS ${version_map})

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(kernlink_cli ${cli_sources})
target_compile_options(kernlink_cli PRIVATE ${coverage_options})
target_link_libraries(kernlink_cli PRIVATE kernlink_core)
set_target_properties(kernlink_cli PROPERTIES OUTPUT_NAME kernlink)

if(KERNLINK_PYTHON OR SKBUILD)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  file(GLOB python_sources CONFIGURE_DEPENDS src/python/*.c)
  Python_add_library(_core MODULE WITH_SOABI ${python_sources})
  target_compile_options(_core PRIVATE ${coverage_options})
  target_link_libraries(_core PRIVATE kernlink_core)
  target_link_options(_core PRIVATE "LINKER:--exclude-libs,ALL")

  # The package can be imported from the build folder, with PYTHONPATH=<build>/python.
  set(package ${PROJECT_BINARY_DIR}/python/kernlink)
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(MAKE_DIRECTORY ${package} ${package}/../bin)
  file(CREATE_LINK ../../kernlink ${package}/../bin/kernlink SYMBOLIC)  # for python -m kernlink
  file(GLOB package_files CONFIGURE_DEPENDS python/kernlink/*.py)
  foreach(file ${package_files})
    get_filename_component(name ${file} NAME)
    file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC COPY_ON_ERROR)
  endforeach()
endif()

include(cmake/install.cmake)

if(KERNLINK_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

cmake_minimum_required(VERSION 3.26...4.0)
project(ease_native LANGUAGES C)

option(EASE_NATIVE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(OpenMP COMPONENTS C)
if(SKBUILD_SABI_COMPONENT)
  set(stable_abi USE_SABI 3.11)
endif()
file(GLOB sources CONFIGURE_DEPENDS src/*.pyx src/*.pxi)

# Builds src/<source>.pyx as ease_native._native.<name>. Further arguments are compiler flags.
function(add_extension name source)
  add_custom_command(
    OUTPUT ${name}.c
    COMMAND Python::Interpreter -m cython -3 --module-name ease_native._native.${name}
            -X boundscheck=False,wraparound=False,cdivision=True,initializedcheck=False
            -X auto_pickle=False ${PROJECT_SOURCE_DIR}/src/${source}.pyx -o ${name}.c
    DEPENDS ${sources}
    VERBATIM)
  python_add_library(${name} MODULE WITH_SOABI ${stable_abi} ${name}.c)
  target_include_directories(${name} PRIVATE src)
  target_compile_options(${name} PRIVATE ${ARGN})
  if(NOT MSVC)  # lets a loop that chooses between two results be vectorised; no result changes
    target_compile_options(${name} PRIVATE -fno-trapping-math)
  endif()
  if(OpenMP_C_FOUND)
    target_link_libraries(${name} PRIVATE OpenMP::OpenMP_C)
  endif()
  if(EASE_NATIVE_SANITIZE)
    set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all)
    target_compile_options(${name} PRIVATE ${sanitize} -O1 -g)
    target_link_options(${name} PRIVATE ${sanitize})
  endif()
  install(TARGETS ${name} DESTINATION ease_native/_native)
endfunction()

add_extension(_cpu cpu)
add_extension(_lapack lapack)
add_extension(_kernels_baseline kernels)

# The same condition as in src/cpu.h, which decides at import which of these may run.
include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" is_x86_64)
if(is_x86_64 AND NOT MSVC)
  add_extension(_kernels_avx2 kernels -mavx2 -mfma)
  add_extension(_kernels_avx512 kernels -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma)
endif()

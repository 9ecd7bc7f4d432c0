find_package(GTest REQUIRED)

# Objects and executables can then share one precompiled header.
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)

# The work is done in the library, so the tests themselves are built for a quick build.
file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support OBJECT ${support})
target_link_libraries(test_support PUBLIC tilewright GTest::gtest ${CMAKE_DL_LIBS})
target_include_directories(test_support PUBLIC . ../src ../tiles)
target_compile_options(test_support PUBLIC -O0)
target_precompile_headers(test_support PRIVATE support/testing.h)
set_source_files_properties(
  support/main.cpp PROPERTIES COMPILE_DEFINITIONS "TEST_CACHE_DIR=\"${PROJECT_BINARY_DIR}/cache\"")

function(add_suite name)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE test_support)
  target_precompile_headers(${name} REUSE_FROM test_support)
endfunction()

# These do not depend on the CPU's instruction set, so they run once.
set(any_isa_folders ir analysis check tune)
add_suite(any_isa_tests ${any_isa_folders})
add_test(NAME any_isa COMMAND any_isa_tests)

add_suite(tilewright_tests passes interpreter runtime targets library)
foreach(isa native avx2 baseline)
  add_test(NAME tilewright_${isa} COMMAND tilewright_tests)
  set_tests_properties(tilewright_${isa} PROPERTIES ENVIRONMENT TILEWRIGHT_CPU_ISA=${isa})
endforeach()

# A stand-in for the CUDA driver and NVRTC. It lies beside its sources, where pytest finds it.
file(GLOB harness CONFIGURE_DEPENDS cuda/harness/*.cpp)
add_library(cuda_harness SHARED ${harness})
target_link_libraries(cuda_harness PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(cuda_harness PROPERTIES LIBRARY_OUTPUT_DIRECTORY
                                              ${CMAKE_CURRENT_SOURCE_DIR}/cuda/harness)
target_compile_definitions(
  cuda_harness
  PRIVATE HARNESS_COMPILER="${CMAKE_CXX_COMPILER}" HARNESS_SCRATCH="${CMAKE_CURRENT_BINARY_DIR}"
          HARNESS_SOURCES="${CMAKE_CURRENT_SOURCE_DIR}/cuda/harness")

add_suite(cuda_tests cuda)
target_link_libraries(cuda_tests PRIVATE cuda_harness)
# NVIDIA's wheels, which the `dev` extra installs, bring NVRTC and the disassembler.
set(python python3)
if(Python_EXECUTABLE)
  set(python ${Python_EXECUTABLE})
endif()
execute_process(COMMAND ${python} -c "import sysconfig; print(sysconfig.get_path('purelib'))"
                OUTPUT_VARIABLE site_packages OUTPUT_STRIP_TRAILING_WHITESPACE)
set_source_files_properties(
  cuda/machine_code.cpp PROPERTIES COMPILE_DEFINITIONS
                                   "NVIDIA_WHEELS=\"${site_packages}/nvidia/cu13\"")
add_test(NAME cuda COMMAND cuda_tests --gtest_filter=-GpuMhc.*)
add_test(NAME cuda_mhc COMMAND cuda_tests --gtest_filter=GpuMhc.*)

# The tiles are tested as kernels use them: with the flags of src/targets/cpu, once for each
# instruction set that this CPU can run.
file(GLOB tile_tests CONFIGURE_DEPENDS tiles/*_test.cpp)
set(kernel_flags -O2 -fwrapv -fno-strict-aliasing -fno-math-errno -fno-trapping-math)

include(CheckCXXSourceRuns)
include(CheckCXXSourceCompiles)
check_cxx_source_compiles(
  "#include <features.h>
   #if !defined(__x86_64__) || !__GLIBC_PREREQ(2, 35)
   #error
   #endif
   int main() {}"
  TILEWRIGHT_HAS_LIBMVEC)

function(add_tile_tests isa supported)
  check_cxx_source_runs("#include <sys/auxv.h>\nint main() { return !(${supported}); }"
                        TILEWRIGHT_RUNS_${isa})
  if(NOT TILEWRIGHT_RUNS_${isa})
    return()
  endif()
  add_executable(tile_tests_${isa} ${tile_tests})
  target_include_directories(tile_tests_${isa} PRIVATE ../tiles)
  target_compile_options(tile_tests_${isa} PRIVATE ${kernel_flags} ${ARGN})
  target_link_libraries(tile_tests_${isa} PRIVATE GTest::gtest_main)
  if(TILEWRIGHT_HAS_LIBMVEC)
    target_compile_definitions(tile_tests_${isa} PRIVATE TW_LIBMVEC)
    target_link_libraries(tile_tests_${isa} PRIVATE mvec)
  endif()
  add_test(NAME tiles_${isa} COMMAND tile_tests_${isa})
endfunction()

function(add_x86_tile_tests isa)
  set(supported true)
  foreach(feature IN LISTS ARGN)
    string(APPEND supported " && __builtin_cpu_supports(\"${feature}\")")
  endforeach()
  list(TRANSFORM ARGN PREPEND -m OUTPUT_VARIABLE flags)
  add_tile_tests(${isa} "${supported}" -mf16c ${flags})
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 avx2 fma bmi2)
  set(avx512 ${avx2} avx512f avx512bw avx512dq avx512vl)
  add_tile_tests(baseline true)
  add_x86_tile_tests(avx2 ${avx2})
  add_x86_tile_tests(avx512 ${avx512})
  add_x86_tile_tests(avx512_dot ${avx512} avx512bf16 avx512vnni)
else()
  add_tile_tests(baseline true -DTW_BASELINE)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    add_tile_tests(neon true)
    add_tile_tests(neon_dot "getauxval(AT_HWCAP) & HWCAP_ASIMDDP" -march=armv8.2-a+dotprod)
  endif()
endif()

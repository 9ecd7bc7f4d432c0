cmake_minimum_required(VERSION 3.22)
project(tilewright VERSION 0.1.0 LANGUAGES CXX)

option(TILEWRIGHT_PYTHON "Build the Python extension" ${SKBUILD})
option(TILEWRIGHT_TESTS "Build the C++ tests and examples" OFF)
option(TILEWRIGHT_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Designated initialisers leave out the members that have defaults.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off
                    $<$<BOOL:${TILEWRIGHT_WERROR}>:-Werror>
                    # GCC 12 sees overlaps in std::string's operator+ that are not there.
                    $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)

# The library carries the headers that generated code includes, so it needs no files at run time.
function(embed_tiles folder name)
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS tiles/${folder}/*.h)
  set(output ${PROJECT_BINARY_DIR}/${folder}_tiles.cpp)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/tiles -DFOLDER=${folder} -DNAME=${name}
            -DOUTPUT=${output} -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS cmake/embed.cmake ${headers}
    VERBATIM)
  set(embedded_tiles ${embedded_tiles} ${output} PARENT_SCOPE)
endfunction()
embed_tiles(cpu kCpuTiles)
embed_tiles(standalone kStandaloneTiles)
embed_tiles(cuda kCudaTiles)

find_package(Threads REQUIRED)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(tilewright STATIC ${sources} ${embedded_tiles})
add_library(tilewright::tilewright ALIAS tilewright)
target_compile_features(tilewright PUBLIC cxx_std_20)
target_include_directories(tilewright PUBLIC include PRIVATE src tiles)
# Otherwise position-independent code may not inline its own public functions.
target_compile_options(tilewright PRIVATE -fno-semantic-interposition)
# GCC vectorises the interpreter's loops only at this level.
set_source_files_properties(src/interpreter/operations.cpp src/interpreter/memory.cpp
                            PROPERTIES COMPILE_OPTIONS -O3)
target_link_libraries(tilewright PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

if(TILEWRIGHT_PYTHON)
  add_subdirectory(python/bindings)
endif()
if(TILEWRIGHT_TESTS)
  enable_testing()
  add_subdirectory(tests)

  add_executable(split_k examples/split_k.cpp)
  target_link_libraries(split_k PRIVATE tilewright::tilewright)
  add_test(NAME example_split_k COMMAND split_k)
  set_tests_properties(example_split_k
                       PROPERTIES ENVIRONMENT TILEWRIGHT_CACHE_DIR=${PROJECT_BINARY_DIR}/cache)

  # The benchmarks build this themselves; as a target, the linters see it.
  add_library(benchmark_limits OBJECT benchmarks/limits.cpp)
  target_compile_options(benchmark_limits PRIVATE -march=native -fopenmp)
endif()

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

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(tilewright STATIC ${sources})
add_library(tilewright::tilewright ALIAS tilewright)
target_compile_features(tilewright PUBLIC cxx_std_20)
target_include_directories(tilewright PUBLIC include PRIVATE src tiles)

if(TILEWRIGHT_PYTHON)
  add_subdirectory(python/bindings)
endif()
if(TILEWRIGHT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB bindings CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_core NB_SUPPRESS_WARNINGS NOMINSIZE ${bindings})
target_link_libraries(_core PRIVATE tilewright)
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR}/src)

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION tilewright COMPONENT python)
else()
  # Beside the package's sources, so that PYTHONPATH=python is all that a checkout needs.
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY
                                         "${PROJECT_SOURCE_DIR}/python/tilewright")
endif()

# Each folder is one target, made of the sources in it.

function(acmd_strict target)
  target_compile_options(${target} PRIVATE -Wpedantic -Wshadow -Wconversion -Wformat=2
    $<$<COMPILE_LANGUAGE:CXX>:-Wnon-virtual-dtor -Woverloaded-virtual>
    $<$<BOOL:${ACMD_WERROR}>:-Werror>)
endfunction()

# acmd_library(NAME [LIBRARY...]) makes the static library acmd_NAME.
function(acmd_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(acmd_${name} STATIC ${sources})
  target_include_directories(acmd_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(acmd_${name} PUBLIC ${ARGN})
  acmd_strict(acmd_${name})
endfunction()

# acmd_program(NAME [LIBRARY...]) makes the program NAME.
function(acmd_program name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE ${ARGN})
  target_compile_definitions(${name} PRIVATE ACMD_VERSION="${PROJECT_VERSION}")
  acmd_strict(${name})
endfunction()

# acmd_test(NAME [LIBRARY...]) makes the GoogleTest program NAME_test, which needs no lab.
function(acmd_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  if(NOT CMAKE_BUILD_TYPE STREQUAL Debug)
    # They run under the sanitizers, so an optimised build need not wait for them.
    set_target_properties(${name}_test PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gtest_main)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
  if(NOT TARGET unit_tests)
    add_custom_target(unit_tests)
  endif()
  add_dependencies(unit_tests ${name}_test)
endfunction()

# acmd_subfolders() adds each folder in this one that is a target.
function(acmd_subfolders)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()

cmake_minimum_required(VERSION 3.20)
project(acmd VERSION 0.3.0 DESCRIPTION "Address and path resolution for InfiniBand" LANGUAGES C CXX)

option(ACMD_TESTS "Build the tests and benchmarks" OFF)
option(ACMD_WERROR "Treat warnings as errors" OFF)
option(ACMD_SANITIZE "Build with ASan and UBSan" OFF)

include(GNUInstallDirs)
include(cmake/Settings.cmake)
include(cmake/Targets.cmake)

if(ACMD_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
endif()

file(GLOB parts CONFIGURE_DEPENDS src/*/CMakeLists.txt src/apps/*/CMakeLists.txt lab/CMakeLists.txt packaging/CMakeLists.txt man/CMakeLists.txt)
if(ACMD_TESTS)
  # clang-tidy looks for its settings beside the unity files.
  configure_file(.clang-tidy .clang-tidy COPYONLY)
  configure_file(tests/.clang-tidy tests/.clang-tidy COPYONLY)
  file(GLOB test_parts CONFIGURE_DEPENDS tests/*/CMakeLists.txt bench/CMakeLists.txt examples/CMakeLists.txt)
endif()
foreach(part IN LISTS parts test_parts)
  cmake_path(GET part PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

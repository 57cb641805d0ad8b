# Builds inside acmd's tree, or by itself against an installed libacmd:
#   cmake -S examples -B build-examples && cmake --build build-examples
cmake_minimum_required(VERSION 3.13)
project(acmd_examples C)

if(NOT TARGET acmd::acmd)
  find_package(acmd REQUIRED)
endif()

add_executable(example_resolve resolve.c)
target_link_libraries(example_resolve PRIVATE acmd::acmd)

add_executable(example_multicast multicast.c)
target_link_libraries(example_multicast PRIVATE acmd::acmd ibverbs)

set(ACMD_STEERING AUTO CACHE STRING "Steering of ARP, which needs libbpf 1.0 and clang: ON, OFF or AUTO")

set(steering FALSE)
if(ACMD_STEERING)
  pkg_check_modules(BPF IMPORTED_TARGET GLOBAL libbpf>=1.0)
  find_program(ACMD_BPF_COMPILER clang)
  if(BPF_FOUND AND ACMD_BPF_COMPILER)
    execute_process(COMMAND ${ACMD_BPF_COMPILER} -target bpf -c -x c /dev/null -o /dev/null
      RESULT_VARIABLE bpf_failure ERROR_QUIET)
    if(NOT bpf_failure)
      set(steering TRUE)
    endif()
  endif()
  if(NOT steering AND ACMD_STEERING STREQUAL AUTO)
    message(STATUS "Building without steering, which needs libbpf 1.0 and a clang that compiles for BPF")
  elseif(NOT steering)
    message(FATAL_ERROR "Steering needs libbpf 1.0 and a clang that compiles for BPF")
  endif()
endif()

acmd_library(arp_kernel acmd_arp acmd_fabric)
if(NOT steering)
  set_source_files_properties(tc_filter.cpp PROPERTIES HEADER_FILE_ONLY ON)
  return()
endif()
set_source_files_properties(no_filter.cpp PROPERTIES HEADER_FILE_ONLY ON)

# The target bpf does not look for <asm/types.h> where Debian keeps it. -g gives libbpf the types of the maps.
list(TRANSFORM BPF_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE bpf_includes)
add_custom_command(OUTPUT filter_object.h
  COMMAND ${ACMD_BPF_COMPILER} -target bpf -mcpu=v2 -O2 -g -Wall $<$<BOOL:${ACMD_WERROR}>:-Werror>
    -fdebug-prefix-map=${PROJECT_SOURCE_DIR}=. -fdebug-compilation-dir=.
    ${bpf_includes} -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
    -c ${CMAKE_CURRENT_SOURCE_DIR}/filter.bpf.c -o filter.bpf.o
  COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/embed_filter.cmake
  DEPENDS filter.bpf.c filter_layout.h embed_filter.cmake
  COMMAND_EXPAND_LISTS)
add_custom_target(acmd_arp_filter DEPENDS filter_object.h)
add_dependencies(acmd_arp_kernel acmd_arp_filter)
target_include_directories(acmd_arp_kernel SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(acmd_arp_kernel PRIVATE PkgConfig::BPF)

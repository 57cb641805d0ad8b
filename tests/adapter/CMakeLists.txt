# Checks the lab's adapter from the inside. It needs a lab, so tests/lab/test_lab_adapter.py runs it.
pkg_check_modules(PROBE REQUIRED IMPORTED_TARGET libibverbs libibumad libnl-route-3.0)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(adapter_probe ${sources})
target_link_libraries(adapter_probe PRIVATE PkgConfig::PROBE GTest::gtest_main)
set_target_properties(adapter_probe PROPERTIES UNITY_BUILD ON RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_executable(vendor_mads vendor_mads.c)
target_link_libraries(vendor_mads PRIVATE PkgConfig::PROBE)
set_target_properties(vendor_mads PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
acmd_strict(vendor_mads)

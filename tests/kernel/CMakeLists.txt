# This program runs only inside the virtual machine that test_soft_roce.py boots.
add_executable(guest_test netlink_test.cpp umad_test.cpp verbs_test.cpp ${PROJECT_SOURCE_DIR}/src/server/kernel/kernel_socket.cpp)
target_include_directories(guest_test PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(guest_test PRIVATE acmd_fabric acmd_protocol GTest::gtest_main)
target_link_options(guest_test PRIVATE -Wl,--wrap=ibv_create_qp)
set_target_properties(guest_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_library(netlink_stand_in MODULE netlink_stand_in.c)
set_target_properties(netlink_stand_in PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# rig/parts.py compiles these by itself. They are here for the compiler's warnings and clang-tidy.
add_library(guest_programs OBJECT programs/agent.c programs/job.c programs/listener.c)
set_target_properties(guest_programs PROPERTIES UNITY_BUILD OFF)
acmd_strict(guest_programs)

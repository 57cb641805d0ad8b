acmd_test(ib acmd_ib)

# OpenSM's headers include each other from this folder.
find_path(OPENSM_INCLUDE_DIR iba/ib_types.h PATH_SUFFIXES infiniband REQUIRED)
target_include_directories(ib_test SYSTEM PRIVATE ${OPENSM_INCLUDE_DIR})

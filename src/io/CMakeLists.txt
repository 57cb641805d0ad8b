pkg_check_modules(UV REQUIRED IMPORTED_TARGET GLOBAL libuv)
acmd_library(io acmd_base PkgConfig::UV Threads::Threads)

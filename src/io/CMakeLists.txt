pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET GLOBAL libseccomp)
acmd_library(io acmd_base Threads::Threads PkgConfig::SECCOMP)

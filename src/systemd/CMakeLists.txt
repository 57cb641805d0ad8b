pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET GLOBAL libsystemd)
acmd_library(systemd acmd_base PkgConfig::SYSTEMD)

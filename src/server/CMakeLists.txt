pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET GLOBAL libsystemd)
acmd_library(server acmd_control acmd_resolve acmd_config acmd_protocol acmd_fabric acmd_io PkgConfig::SYSTEMD)

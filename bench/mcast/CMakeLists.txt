acmd_program(bench_mcast acmd_protocol acmd_io PkgConfig::UMAD)

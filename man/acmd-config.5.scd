acmd-config(5)

# NAME

acmd-config - the option, address, hosts and route files of acmd

# SYNOPSIS

_/etc/rdma/ibacm\_opts.cfg_++
_/etc/rdma/ibacm\_addr.cfg_++
_/etc/rdma/ibacm\_hosts.data_++
_/etc/rdma/ibacm\_route.data_

# DESCRIPTION

*acmd*(8) needs no file, and reads those of ibacm where they exist. Where the
option or address file is missing, it looks for _acm\_opts.cfg_ or
_acm\_addr.cfg_ in the same directory. A file that is named with *-O* or *-A*
must exist.

Words are separated by blanks or tabs, and *#* starts a comment. There are no
quotes and no *=*. Letter case matters only in paths and in the names of users
and groups.

An unknown option, or a bad line in any other file, gives a warning and is
skipped. A bad option value stops start-up; on a reload, it leaves the running
configuration in place. *acmd --check* checks the files, *acmctl reload* reads
them again, and *acmctl config* shows the values in force.

# OPTIONS

Each line of the option file is a name and a value. Of two lines for one option,
the later counts. Options that take *yes* or *no* also take *true*, *false*,
*on*, *off* or a number. The defaults are in parentheses.

; Made from src/config/option_table.cpp.
; End of the options.
# ADDRESS FILE

Each line gives this host one address on one port and partition:

```
node12        mlx5_0  1  default
node12-store  mlx5_0  1  0x8001
10.1.0.12     mlx5_1  1  default
```

The fields are a host name of up to 63 characters or an IP address, the adapter,
its port counted from 1, and the P\_Key in hexadecimal. *default* is the first
entry of the port's P\_Key table. The addresses of IPoIB interfaces need no line.

With no address file, each InfiniBand port is _HOST_-_N_, where _HOST_ is the
host name up to its first dot and _N_ counts all ports from 1. The first active
InfiniBand port is also _HOST_. *ib\_acme -A* writes these names to a file.

# HOSTS FILE

With *addr\_preload acm\_hosts*, each line gives the GID of a name or an IP
address. Of two lines for one address, the later counts.

```
node13     fe80::2:c903:0:1301
10.1.0.13  fe80::2:c903:0:1301
```

# ROUTE FILE

With *route\_preload opensm\_full\_v1*, the file has a header for each port, and
then the SL and the MTU and rate codes toward each destination LID.

```
Channel Adapter 0x0002c90300001201, base LID 12, "node12 HCA-1", port 1
0x000D : 0  : 4   : 16
0x000E : UNREACHABLE
Channel Adapter 0x0002c90300001301, base LID 13, "node13 HCA-1", port 1
0x000C : 0  : 4   : 16
```

A port uses the block with its own GUID and LID. A file with no such block is
reported and not used. *acmctl cache export* writes hosts and route files.

# LIMITS

A line has up to 8,192 bytes. The option file has up to 1 MiB, the address file
16 MiB, the hosts file 64 MiB and 500,000 addresses, and the route file 4 GiB. A
file past a limit, or one that is a pipe, device or directory, is not used.

# SEE ALSO

*acmd*(8), *acmctl*(1), *ib\_acme*(1)

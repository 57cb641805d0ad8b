ib_acme(1)

# NAME

ib_acme - ask acmd or ibacm for paths, and write their configuration files

# SYNOPSIS

*ib_acme* [*-S* _services_] [*-f* _format_] [*-s* _sources_] *-d* _destinations_ [*-c*] [*-v*] [*-C* _count_]

*ib_acme* [*-S* _services_] [*-e* [_n_]] [*-P* [_view_]]

*ib_acme* [*-D* _dir_] [*-A* [_file_]] [*-O* [_file_]] [*-V*]

# DESCRIPTION

*ib_acme* takes the flags of rdma-core's utility of the same name, and gives the
same output and exit status, so scripts need no change. For work by hand,
*acmctl*(1) says more.

_destinations_, _sources_ and _services_ are lists with ranges, such as
*node[1-3,5]*, *node[008-012]* or *10.0.0.[1-9]*.

# OPTIONS

*-d* _destinations_
	Resolve each, and print its path.

*-s* _sources_
	Resolve from each of these local addresses.

*-f* _format_
	How to read *-d* and *-s*: *i* for IP addresses, *n* for names, *l* for LIDs
	or *g* for GIDs. The default, *u*, goes by the destination: it is an IP
	address, a number is a LID, a host name that the system knows becomes its IP
	address, and anything else is a name.

*-c*
	Answer from the cache only. A miss fails, and is resolved in the background.

*-v*
	Ask the subnet administrator whether it has each path.

*-C* _count_
	Resolve each destination _count_ times.

*-e* [_n_]
	List all endpoints, or those with number _n_. Endpoints are numbered from 1
	for each port number.

*-P* [_view_]
	Print the daemon's counters: their totals in a row, or with *col* in a
	column. With a number, those of that endpoint; with *all*, those of each
	endpoint; with *s*, those of the endpoint that has the address given to *-s*.

*-S* _services_
	The daemons to ask. One that starts with a slash is a socket. Any other is a
	host, reached by TCP on the port in _/run/ibacm-tcp.port_, or else 6125. The
	default is _/run/ibacm-unix.sock_.

*-A* [_file_], *-G* [_file_]
	Write this host's address file, by default _ibacm_addr.cfg_. Any file of that
	name is replaced.

*-O* [_file_]
	Likewise, an option file with every default: _ibacm_opts.cfg_.

*-D* _dir_
	The directory for those files, by default _/etc/rdma_. It is made if need be.

*-V*
	Say what is written.

*--run-dir* _dir_
	Look in _dir_ instead of _/run_. The default is *$ACMD_RUN_DIR*.

*--help*, *--version*
	Print that, and exit.

# EXIT STATUS

0 on success, 1 for wrong flags, and 255 where a resolution or a file failed.
Where a socket cannot be reached, it is the error number.

Only the last destination and source, at the last daemon, count. The outcome of
*-e* and *-P* does not.

# DIFFERENCES FROM RDMA-CORE

- Without *-f*, a LID and a name that only the daemon knows resolve. *-f u* and
  *-G* are accepted.
- A list may have several members and several ranges, and a LID may be
  hexadecimal.
- A malformed number or range is an error, and is not read as another value.
- Bytes outside printable ASCII are escaped.
- *-A* gives no name to an Ethernet port, and fails where there is no InfiniBand
  port. No file is written through a link.
- The usage text and the comments in the files are worded differently, and the
  option file has acmd's own options too.

# EXAMPLES

```
ib_acme -f n -s node1 -d 'node[2-8]' -v
ib_acme -e -P col
ib_acme -A -O -D /tmp/rdma
```

# SEE ALSO

*acmd*(8), *acmctl*(1)

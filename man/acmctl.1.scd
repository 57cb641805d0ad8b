acmctl(1)

# NAME

acmctl - show what acmd knows, and find out why a resolve failed

# SYNOPSIS

*acmctl* _command_ [*--json*] [*--run-dir* _dir_] [_argument_...]

# DESCRIPTION

*acmctl* talks to *acmd*(8) on this host. Anyone may run it, but sees only their
own processes, questions and groups. Only root and the daemon's own user may
list, export or flush the cache, reload, or set the log level.

Each command takes *--help*, and these:

*--json*
	Print one JSON object, also after a failure. *monitor* and *mcast join*
	print one a line.

*--run-dir* _dir_
	Where the daemon's sockets are. The default is *$ACMD_RUN_DIR*, or else
	_/run_.

# ADDRESSES

An address is a name, an IPv4 or IPv6 address, *gid:*_GID_ or *lid:*_LID_.
Without its prefix a GID is taken for an IPv6 address, and a LID for a name.
*name:* goes before a name that would pass for one of the others. Odd bytes in
a name are shown with escapes as in C, and can be typed so: *\\040* is a blank.

Destinations are host lists as Slurm writes them, such as *node[01-16,20]* or
*10.0.0.[1-9],lid:[4-7]*, with up to 100,000 addresses.

# COMMANDS

*status*
	Show the ports, the SA, the endpoints, the hit rate, the clients, and
	anything that the daemon knows to be wrong.

*resolve* [*-e*] [*-v*] [*-s* _source_ | *--all-rails*] [_path option_...] _destination_...
	Resolve the destinations side by side, and sum up the failures by cause.
	Each result is a hit, a miss, stale or a failure.

	*-e*, *--explain* shows each step: the endpoint and why it was chosen, where
	the address and the path came from, their age, and the time taken.

	*-v*, *--verify* also asks the SA, and compares the paths field by field.

	*-s*, *--source* names one of this host's addresses, devices or ports to
	start from. *--all-rails* asks from each active port.

*paths* [*-n* _count_] [*-i*] [*-s* _hosts_] [_path option_...] _destination_...
	Ask the SA for several paths, and show each with its rate, MTU, SL and
	inter-packet delay. Sources and destinations together may be 11 ports.

	*-n*, *--count* is the most paths in all: 16 by default, and up to 127.

	*-i*, *--independent* asks for paths that share as little as can be.

	*-s*, *--source* names ports of this host or of others.

*cache list* [_filter_...] [_destination_...]
	List cached addresses and paths. The filters are *--addresses*, *--paths*,
	*--suspect*, *--port* _device_[/_number_] and *--pkey* _hex_.

*cache flush* *--all* | _destination_...
	Forget addresses and paths, and remembered failures.

*cache warm* [*-t* _seconds_] [*-s* _source_ | *--all-rails*] [_path option_...] _destination_...
	Resolve a job's hosts ahead of time. It waits for at most *--timeout*
	seconds, 30 by default.

*cache export* [*-o* _file_] *hosts* | *routes*
	Print a file for *addr_preload acm_hosts* or *route_preload opensm_full_v1*.
	It holds what the daemon would serve now. *-o*, *--output* replaces _file_
	whole or not at all.

*doctor* [*-O* _option file_] [*-A* _address file_]
	Check the files, sockets, ports, P_Keys, SA, multicast group and names, and
	say how to mend each fault. It changes nothing, and works with the daemon
	down. To ask the SA it needs access to _/dev/infiniband/umad\*_.

*check* [*--rails* _rails_] [*--rate* _Gb/s_] [*-p* _hex_]... [*--slurm*]
	Judge this node's health, without asking the SA. _rails_ is a number, or a
	list of devices and ports. Each must have a link, the rate and the
	partitions, or the node is critical. A dead subnet manager or daemon is only
	a warning. The exit status is Nagios's: 0 ok, 1 warning, 2 critical, 3
	unknown or wrong usage. With *--slurm*, critical is 1 and a warning 0.

*wait* [*-t* _seconds_] [*--rails* _rails_] [_address_...]
	Return once those rails and addresses of this host are served, or with none
	named any rail. It gives up after *--timeout* seconds, 60 by default.

*clients*, *pending*, *history*
	Show who has asked; the open questions and what each waits for; and the last
	failures and fabric events. A user sees only their own processes and
	questions.

*monitor* [_topic_...]
	Show events until interrupted. The topics are *miss*, *failure*, *fabric*
	and *daemon*. A reader that falls behind loses events, and is told so.

*metrics*
	Print the metrics in Prometheus's text format.

*config* [_option_...]
	Show each option's value in force, and its file and line.

*reload*
	Make the daemon read its files again and reopen its log. A file with an
	error changes nothing.

*log-level* [*0* | *1* | *2* | *info* | *verbose* | *debug*]
	Show the log level, or set it until the next reload.

*mcast join* [_option_...] _MGID_ | *new* [*--* _command_...]
	Hold a membership of a multicast group until interrupted, or while the
	command runs. The command gets *$ACMD_MGID*, *$ACMD_MLID*, *$ACMD_PKEY* and
	*$ACMD_QKEY*, and its exit status becomes that of *acmctl*. *--create* makes
	the group if need be, and *--state* says how to join. *--port-gid*, *--pkey*,
	*--qkey*, *--mtu*, *--rate*, *--lifetime*, *--sl*, *--tclass*, *--flow-label*
	and *--hop-limit* say what the group must be like. *new* makes a group with a
	random name. Without *--port-gid*, the port is the first active one that has
	the P_Key. Signals are passed on to the command, except SIGKILL and those
	that suspend a job.

*mcast list*
	Show each group with its parameters, and each member's process and user.

# PATH OPTIONS

*-p*, *--pkey* _hex_
	The partition.

*--rate* _Gb/s_, *--mtu* _bytes_, *--lifetime* _n_
	A value, a value after one of =, <, <=, > and >=, or *best*. The packet
	lifetime is 4.096 us times 2 to the power of _n_.

*--sl* _n_, *--service-id* _id_, *--qos-class* _n_, *--tclass* _n_
	In decimal, or in hex after 0x.

*--one-way*
	A path that is not reversible will do.

# EXIT STATUS

*0*
	Success. *status* gives it whatever it shows.

*1*
	Something was not found, differs from the SA's answer, or failed; or *doctor*
	found an error.

*2*
	Wrong usage.

*3*
	The daemon is not running, or does not answer.

*4*
	This user may not do that.

# ENVIRONMENT

*ACMD_RUN_DIR*
	The default for *--run-dir*.

*NO_COLOR*
	Turns off colour, which is used only on a terminal.

# EXAMPLES

```
acmctl resolve 'node[1-64]' --verify
acmctl resolve 10.0.0.7 --explain
acmctl paths node7 --rate '>=100' --mtu 4096
acmctl cache warm "$SLURM_JOB_NODELIST"
```

# SEE ALSO

*acmd*(8), *acmd-config*(5), *ib_acme*(1), and _operating.md_ in acmd's
documentation.

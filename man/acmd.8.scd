acmd(8)

# NAME

acmd - resolve names and addresses to InfiniBand paths

# SYNOPSIS

*acmd* [*-D* | *-P* | *--systemd*] [*-A* _file_] [*-O* _file_] [*--run-dir* _dir_]

*acmd* *--check* [*-A* _file_] [*-O* _file_]

# DESCRIPTION

*acmd* runs on each host of an InfiniBand fabric. It turns host names, IP
addresses, GIDs and LIDs into path records for librdmacm, the kernel and other
clients, and caches them, which spares the subnet administrator (SA) most of
its load. It replaces *ibacm*(8): it takes the same flags and files, serves the
same clients, and works beside hosts that still run *ibacm*.

It needs no file. Without an address file it answers to the host's short name
and to the addresses of its IPoIB interfaces. It follows adapters, ports and the
subnet manager as they change, and needs no restart for that.

*acmctl*(1) shows what a running daemon knows, and why a resolution failed.

# OPTIONS

*-D*
	Run in the background. This is the default. The command returns once
	clients can connect, or with the errors that stopped the start.

*-P*
	Run in the foreground.

*-A* _file_
	The address file. It must exist.

*-O* _file_
	The option file. It must exist.

*--systemd*
	Run in the foreground as a systemd service: take over the sockets that
	systemd passes, tell it of readiness, reloads and stopping, and report to its
	watchdog. The log goes to the journal unless *log_file* is set.

*--run-dir* _dir_
	Put the sockets, the port files and the lock file into _dir_ instead of
	_/run_. librdmacm looks only in _/run_.

*--check*
	Read the option and address files, and the hosts and route files that the
	options name. Say what is wrong with them, and exit. It touches no adapter
	and no running daemon.

*--no-keeper*
	Run without the keeper, which valgrind cannot start. Programs on librdmacm's
	socket then die when the daemon ends, and members of multicast groups must
	join again.

*-h*, *--help*
	Show the flags.

*--version*
	Show the version.

# SIGNALS

*SIGHUP*
	Reopen the log, and read the host's name and all files again. An error in
	the option or address file leaves the running configuration in force, and
	one in the hosts or route file keeps what was loaded from it. The log names
	the changed options that need a restart.

*SIGTERM*, *SIGINT*
	Answer the pending requests, remove the sockets and exit. The port stays in
	the multicast groups that programs hold.
	A request that takes another half second is refused.

# FILES

_/etc/rdma/ibacm_opts.cfg_
	Options, as lines of _name value_. _acm_opts.cfg_ is read where it is
	missing. *ib_acme -O* writes one that explains every option.

_/etc/rdma/acmd.conf.d/\*.conf_
	More options, read after those in the order of their names.

_/etc/rdma/ibacm_addr.cfg_
	This host's addresses, as lines of _address device port pkey_.
	_acm_addr.cfg_ is read where it is missing.

_/var/log/ibacm.log_
	The log, unless *log_file* names another file, *stdout* or *stderr*. It is
	appended to. Where it cannot be opened, the log goes to standard error.

_/run/ibacm.pid_
	Holds the process ID, unless *lock_file* names another file. Its lock keeps
	out a second *acmd*, and *ibacm* too.

_/run/ibacm-unix.sock_
	The socket of *ib_acme* and libacmd. Anyone may connect.

_/run/ibacm.sock_
	The socket of librdmacm, while it is not to go through the kernel.

_/run/acmd-keeper.sock_
	Where the next daemon finds the keeper.

_/run/ibacm-tcp.port_, _/run/ibacm.port_
	The TCP port, and librdmacm's own on loopback. They exist only with
	*server_mode loop* or *open*, and make clients prefer TCP.

_/run/acmd/_
	The sockets for *acmctl* and for multicast membership, and a second one for
	libacmd. The folder stays when the daemon ends, so a container can mount it.
	From _mcast.journal_ the next daemon learns which groups to keep or leave.

Under its unit *acmd* runs as the user _acmd_, and its sockets and port files in
_/run_ are links into _/run/acmd_. The unit runs *acmd-setup* as root to prepare
that: see _systemd.md_ in acmd's documentation.

The log and the lock file must not be links. Paths in the option file should be
absolute, since the daemon works in _/_ unless it is started with *-P*.

# EXIT STATUS

*0*
	Started, stopped as asked, or checked without an error.

*1*
	The start failed, or *--check* found an error.

*2*
	Wrong usage.

# NOTES

Programs that use librdmacm normally ask the kernel, which asks *acmd*. Their
own socket is offered only where your options or files need it: see *librdmacm*
in *acmd-config*(5). *acmctl status* says which way is in use, and why.

A program on that socket would die of SIGPIPE once its connection was closed. So
a second process, *rdma-keeper*, outlives the daemon and holds the connections
until their programs end or the next daemon takes them. After a stop the next
daemon serves them. After a crash they go through the kernel. It holds multicast
memberships too. If it is killed, *rdma-spare* takes its place. Under systemd
each runs in an _acmd-keeper-PID.scope_.

Under a QoS policy the right path depends on fields that librdmacm sends on its
socket only as a hint. *acmd* declines its requests without one, and librdmacm
then asks the kernel, which asks *acmd* with all fields. The option
*qos_unhinted answer* turns this off.

All TCP clients share the limits of one user.

# SEE ALSO

*acmd-config*(5), *acmctl*(1), *ib_acme*(1), *rdma_getaddrinfo*(3)

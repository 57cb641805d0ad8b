"""The Debian packages, over stock ibacm and back, in a private copy of this machine's system."""

import contextlib
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ACMD_BUILD", CHECKOUT / "build/debug")).resolve()
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND": "noninteractive"}

SITE_FILES = {
    "/etc/rdma/ibacm_opts.cfg": "log_level 1\nmin_mtu 4096\n",
    "/etc/rdma/ibacm_addr.cfg": "node12 mlx5_0 1 default\n",
    "/etc/rdma/ibacm_hosts.data": "node13 fe80::13\n",
}
STOCK_UNITS = {"rdma-hw.target.wants/ibacm.service", "sockets.target.wants/ibacm.socket"}
OUR_UNITS = {"rdma-hw.target.wants/acmd.service", "sockets.target.wants/acmd.socket"}

# All writes go to a tmpfs. The copy has no network, no running systemd, no checkout and no build tree.
MAKE_COPY = """
mount -t tmpfs layers "$1"; cd "$1"; mkdir upper work root
mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work copy root
mount -t proc proc root/proc; mount --rbind /sys root/sys; mount --rbind /dev root/dev
mount -t tmpfs run root/run
for hidden in "$3" "$4"; do [ ! -d "root$hidden" ] || mount -t tmpfs hidden "root$hidden"; done
mount -t tmpfs tmp root/tmp
cp -R "$2" root/tmp/packages
cd root; pivot_root . mnt; umount -l /mnt; cd /
rm -rf /var/lib/man-db/auto-update /etc/dpkg/dpkg.cfg.d/* /etc/apt/sources.list /etc/apt/sources.list.d/*
echo ready; exec cat
"""


class System:
    def __init__(self, holder):
        self.holder = holder

    def run(self, script):
        namespaces = f"/proc/{self.holder.pid}/ns"
        result = subprocess.run(
            ["nsenter", f"--mount={namespaces}/mnt", f"--net={namespaces}/net", f"--pid={namespaces}/pid_for_children",
             "bash", "-ec", f"cd /tmp/packages; {script}"],
            env=ENVIRONMENT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
            timeout=300)
        assert result.returncode == 0, f"{script}\n{result.stdout}"
        return result.stdout

    def install(self, *names):
        return self.run("apt-get install -y " + " ".join(f"./{name}_*.deb" for name in names))

    def enabled_units(self):
        return set(self.run("find /etc/systemd/system -name '*acm*' -printf '%P\\n'").split())

    def site_files(self):
        return {path: self.run(f"cat {path}") for path in SITE_FILES}


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("a private copy of the system needs root")
    folder = tmp_path_factory.mktemp("packages")
    subprocess.run([CHECKOUT / "packaging/build-debs", BUILD, folder], check=True)
    subprocess.run(["dpkg-repack", "ibacm"], cwd=folder, check=True)
    return folder


@contextlib.contextmanager
def private_system(packages, tmp_path_factory):
    command = ["unshare", "--mount", "--net", "--pid", "--fork", "--kill-child", "sh", "-ec", MAKE_COPY, "sh",
               tmp_path_factory.mktemp("system"), packages, BUILD, CHECKOUT]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=ENVIRONMENT) as holder:
        assert holder.stdout.readline() == "ready\n"
        system = System(holder)
        for path, text in SITE_FILES.items():
            system.run(f"printf '{text}' >{path}")
        assert system.enabled_units() == STOCK_UNITS
        yield system


@pytest.fixture
def with_stock(packages, tmp_path_factory):
    with private_system(packages, tmp_path_factory) as system:
        yield system


@pytest.fixture(scope="module")
def installed(packages, tmp_path_factory):
    with private_system(packages, tmp_path_factory) as system:
        system.install("acmd", "acmd-ibacm", "acmlab", "libacmd1", "libacmd-dev")
        yield system


def test_beside_stock_then_in_its_place_then_back(with_stock):
    system = with_stock
    stocks_sums = "md5sum /usr/sbin/ibacm /usr/bin/ib_acme /lib/systemd/system/ibacm.{service,socket}"
    stock = system.run(stocks_sums)

    system.install("acmd")
    assert "ibacm_opts.cfg" in system.run("acmd --check")
    assert system.enabled_units() == STOCK_UNITS

    for _ in range(2):
        system.install("acmd-ibacm")
        assert system.run("ibacm --version").startswith("acmd ")
        assert system.enabled_units() == STOCK_UNITS | OUR_UNITS

        system.install("ibacm")
        assert system.run(stocks_sums) == stock
        assert system.enabled_units() == STOCK_UNITS

    system.run("dpkg --purge acmd-ibacm acmd")
    assert system.run("find /etc /usr/sbin /usr/bin /usr/lib/systemd /var/lib/acmd* -name 'acm[dc]*' 2>&- || true") == ""
    assert system.site_files() == SITE_FILES
    system.run("test ! -e /etc/infiniband")


def test_the_runbook_installs_in_an_image_and_by_ansible_and_goes_back(with_stock):
    """tests/kernel/test_real_systemd.py runs its other commands. Like an image's chroot, this system runs no systemd."""
    system = with_stock
    runbook = (CHECKOUT / "docs/roll-out.md").read_text()
    beside, everywhere, back = re.findall(r"```sh\n(apt-get.*?)```", runbook, re.DOTALL)
    (playbook,) = re.findall(r"```yaml\n(.*?)```", runbook, re.DOTALL)
    system.run(beside)
    assert system.enabled_units() == STOCK_UNITS
    system.run(everywhere)
    system.run(f"""systemctl disable acmd; echo {shlex.quote(playbook)} >play.yml; echo 'min_mtu 1024' >site.conf
        LC_ALL=C.UTF-8 SYSTEMD_OFFLINE=1 ansible-playbook --connection local --inventory localhost, play.yml""")
    assert system.enabled_units() >= OUR_UNITS
    assert system.run("cat /etc/rdma/acmd.conf.d/site.conf") == "min_mtu 1024\n"
    system.run(back.replace(" ibacm ", " ./ibacm_*.deb ", 1))
    assert system.enabled_units() == STOCK_UNITS and system.site_files() == SITE_FILES


def check_what_comes_with_the_daemon(system):
    """In either kind of package."""
    changelog = system.run("zcat -f $(find /usr/share/doc/acmd -name CHANGELOG.md -o -name changelog.gz)")
    newest = re.findall(r"^## (.*)", changelog, re.MULTILINE)[0]
    assert system.run("acmd --version") == f"acmd {newest}\n"
    assert system.run(f"ls acmd[-_]{newest}[-_]*")
    system.run("id acmd; id acmd-map; test -e /lib/udev/rules.d/90-acmd.rules")
    assert "stop-ibacm" in system.run("cat /lib/systemd/system/ibacm.service.d/*")
    for step in ("pre-stop", "post-start"):
        assert f"+ acmd-openibd {step}" in system.run(f"hook=/etc/infiniband/{step}-hook.sh; test -x $hook; sh -x $hook")


def test_users_hooks_and_the_changelog_come_with_the_daemon(installed):
    check_what_comes_with_the_daemon(installed)


def test_a_sites_own_hook_for_openibd_stays_and_is_named(installed):
    hook = "/etc/infiniband/pre-stop-hook.sh"
    installed.run(f"echo mine >{hook}")
    assert f"add the line 'acmd-openibd pre-stop' to {hook}" in installed.run("dpkg-reconfigure acmd")
    assert installed.run("acmd-openibd remove; tail -v /etc/infiniband/*") == f"==> {hook} <==\nmine\n"
    installed.run(f"rm {hook}; acmd-openibd install")


def test_purging_stock_loses_nothing(installed):
    installed.run("dpkg --purge ibacm; apt-mark auto rdma-core")
    assert "rdma-core" not in installed.run("apt-get autoremove --simulate")
    assert installed.site_files() == SITE_FILES
    assert installed.enabled_units() == OUR_UNITS
    assert installed.run("dpkg --verify acmd acmd-ibacm") == ""


def test_an_upgrade_leaves_disabled_units_disabled(with_stock):
    with_stock.install("acmd", "acmd-ibacm")
    with_stock.run("systemctl disable acmd; dpkg --install acmd_*.deb acmd-ibacm_*.deb")
    assert not with_stock.enabled_units() & OUR_UNITS


def test_a_sites_own_or_masked_unit_is_named_by_the_installation_and_by_doctor(with_stock):
    with_stock.run("cp /lib/systemd/system/ibacm.socket /etc/systemd/system; systemctl mask ibacm.service")
    doctor = "acmctl doctor --json || true"
    with_stock.install("acmd")
    assert "ibacm.s" not in with_stock.run(doctor)
    said = with_stock.install("acmd-ibacm")
    assert all(f"/etc/systemd/system/ibacm.{kind} does not apply" in said for kind in ("service", "socket"))
    assert all(words in with_stock.run(doctor) for words in ("ibacm.service is masked", "ibacm.socket is a unit of"))

    with_stock.run("rm /etc/systemd/system/ibacm.s*")
    assert "ibacm.s" not in with_stock.run(doctor)
    with_stock.run("systemctl disable ibacm")
    assert not with_stock.enabled_units() & OUR_UNITS
    assert with_stock.run("systemctl is-enabled ibacm") == "alias\n"
    with_stock.run("systemctl enable ibacm")
    assert with_stock.enabled_units() >= OUR_UNITS


def test_a_plug_in_that_acmd_would_not_load_cannot_be_installed_beside_it(installed):
    installed.run("""mkdir -p /tmp/plug/DEBIAN; printf '%s\\n' 'Package: opa-address-resolution' 'Version: 1' \\
        'Architecture: all' 'Depends: ibacm' 'Maintainer: none' 'Description: none' >/tmp/plug/DEBIAN/control
        dpkg-deb --build /tmp/plug""")
    assert "Breaks: opa-address-resolution" in installed.run("! apt-get install --simulate /tmp/plug.deb")


def test_stocks_names_lead_to_acmd(installed):
    names = "/usr/sbin/ibacm /lib/systemd/system/ibacm.{service,socket} /usr/share/man/man8/ibacm.8.gz"
    targets = installed.run(f"basename -a $(realpath -e {names})").split()
    assert targets == ["acmd", "acmd.service", "acmd.socket", "acmd.8.gz"]
    assert installed.run("dpkg --search /usr/bin/ib_acme") == "acmd-ibacm: /usr/bin/ib_acme\n"
    installed.run("systemd-analyze verify --man=no acmd.service acmd.socket")


def test_the_demo_runs_away_from_the_checkout(installed):
    assert installed.run(f"ls -A {CHECKOUT} 2>/dev/null || true") == ""
    assert "fe80::" in installed.run("cd /; acmlab-demo")


def test_a_program_builds_against_the_library(installed):
    source = (CHECKOUT / "examples/resolve.c").read_text()
    installed.run(f"cat >/tmp/example.c <<'END'\n{source}\nEND\n"
                  "cc -o /tmp/example /tmp/example.c $(pkg-config --cflags --libs acmd)")
    assert "libacmd.so.1 => /" in installed.run("ldd /tmp/example")


def test_each_manual_page_is_installed(installed):
    for source in (CHECKOUT / "man").glob("*.scd"):
        installed.run(f"zcat /usr/share/man/man{source.stem[-1]}/{source.stem}.gz | grep '^.TH'")


def test_the_log_is_rotated(installed):
    installed.run("echo line >/var/log/ibacm.log; logrotate --force /etc/logrotate.d/acmd")
    assert installed.run("cat /var/log/ibacm.log; zcat /var/log/ibacm.log.1.gz") == "line\n"


@pytest.mark.parametrize("line, expected", [
    ("acmd --r", ["--run-dir"]),
    ("acmctl st", ["status"]),
    ("acmctl --json cache fl", ["flush"]),
    ("acmctl resolve node1 --exp", ["--explain"]),
    ("acmctl resolve st", []),
    ("acmlab rep", ["replug"]),
    ("acmlab run --top", ["--topology"]),
    ("ib_acme -P", ["-P"]),
])
def test_bash_completes(installed, line, expected):
    program = line.split()[0]
    assert installed.run(f"set +e; . /usr/share/bash-completion/completions/{program}; COMP_WORDS=({line});"
                         f"COMP_CWORD={line.count(' ')}; _acmd_complete {program}; echo ${{COMPREPLY[@]}}").split() == expected

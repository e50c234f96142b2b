//! Commands that act on the machine: disks, processes, accounts, services and packages.

use super::{Call, Review};
use crate::places::among;

const SETTINGS: &str = "change system settings";
const SERVICE: &str = "stop/restart system service";
const SHUTDOWN: &str = "system shutdown/reboot";

/// Programs that are risky whatever their arguments.
const ALWAYS: &[(&str, &str)] = &[
    (
        "wipefs mkswap blkdiscard cryptsetup lvremove vgremove pvremove lvreduce pvcreate mdadm hdparm \
         badblocks debugfs tune2fs resize2fs fsck e2fsck umount swapoff losetup dmsetup grub-install \
         efibootmgr nvme flashrom",
        "change disks or partitions",
    ),
    (
        "useradd userdel usermod adduser deluser groupadd groupdel delgroup groupmod passwd chpasswd \
         gpasswd chsh chage visudo vipw setcap newusers dscl",
        "change accounts or privileges",
    ),
    (
        "insmod rmmod modprobe setenforce ifdown update-grub update-rc.d chkconfig aa-disable \
         aa-teardown csrutil spctl nvram iptables-restore hwclock auditctl",
        SETTINGS,
    ),
    ("at batch systemd-run", "schedule or remove jobs"),
    ("pkill killall xkill skill", "force kill processes"),
];

/// Programs that are risky unless they are given one of the words that only show something.
const UNLESS_SHOWING: &[(&str, &str, &str)] = &[
    (
        "fdisk sfdisk gdisk sgdisk cfdisk parted diskutil",
        "-l --list list print info",
        "change disks or partitions",
    ),
    (
        "iptables ip6tables nft ufw firewall-cmd pfctl",
        "-L -S -nL -nvL --list list status --state --list-all",
        "change the firewall",
    ),
    ("crontab", "-l", "schedule or remove jobs"),
];

impl Review {
    pub(super) fn system_command(&mut self, call: Call<'_>) -> bool {
        if let Some((_, risk)) = ALWAYS.iter().find(|(programs, _)| call.is(programs)) {
            self.ask(risk);
            return true;
        }
        if let Some((_, showing, risk)) =
            UNLESS_SHOWING.iter().find(|(programs, ..)| call.is(programs))
        {
            self.ask_if(!call.has(showing) || call.has("-r -F"), risk);
            return true;
        }
        let has_operands = !call.operands("-t").is_empty();
        match call.program {
            name if name.starts_with("mkfs") || name.starts_with("newfs") || name == "mke2fs" => {
                self.forbid("format filesystem");
            }
            "shutdown" | "reboot" | "halt" | "poweroff" | "kexec" | "init" | "telinit" => {
                self.forbid(SHUTDOWN)
            }
            "killall5" => self.forbid("kill all processes"),
            "kill" => self.kill(call),
            "fuser" => self.ask_if(call.flag("k", "kill"), "force kill processes"),
            "systemctl" | "service" | "launchctl" | "rc-service" | "supervisorctl" | "loginctl" => {
                if call.has("reboot poweroff halt kexec") {
                    self.forbid(SHUTDOWN);
                }
                let only_shows = |text: &str| {
                    among(text, "status show cat list print --status-all")
                        || text.starts_with("list-")
                        || text.starts_with("is-")
                };
                self.ask_if(has_operands && !call.texts().any(only_shows), SERVICE);
            }
            "mount" | "swapon" | "hostname" => {
                self.ask_if(has_operands || call.has("-a"), SETTINGS)
            }
            "sysctl" => self.ask_if(
                call.flag("wp", "system") || call.texts().any(|text| text.contains('=')),
                SETTINGS,
            ),
            "date" => self.ask_if(
                call.texts().any(|text| text == "-s" || text.starts_with("--set")),
                SETTINGS,
            ),
            "hostnamectl" | "timedatectl" => {
                self.ask_if(call.texts().any(|text| text.starts_with("set-")), SETTINGS)
            }
            "ip" | "ifconfig" | "route" | "nmcli" | "tc" => {
                self.ask_if(
                    call.has("add del delete flush set down off change replace modify exec"),
                    SETTINGS,
                );
            }
            "history" => self.ask_if(call.flag("cdw", ""), "erase history or logs"),
            "dmesg" => self.ask_if(call.flag("cC", "clear"), "erase history or logs"),
            "journalctl" => self.ask_if(
                call.texts().any(|text| text.starts_with("--vacuum")),
                "erase history or logs",
            ),
            "ssh-keygen" => self.ask_if(!call.flag("lF", ""), "read credentials"),
            "security" | "secret-tool" | "pass" => self.ask("read credentials"),
            "gpg" => {
                let takes_keys = |text: &str| {
                    text.starts_with("--export-secret") || text.starts_with("--delete")
                };
                self.ask_if(call.texts().any(takes_keys), "read credentials");
            }
            "apt" | "apt-get" | "aptitude" | "dnf" | "yum" | "zypper" | "apk" | "snap" | "brew"
            | "flatpak" => {
                let removes = "remove purge autoremove autopurge erase del rm uninstall dist-upgrade full-upgrade";
                self.ask_if(call.has(removes), "remove system packages");
                self.ask_if(call.has("services") && call.has("stop restart"), SERVICE);
            }
            "dpkg" | "rpm" | "pacman" => {
                let removes = call.has("-r -P -e --remove --purge --erase")
                    || call.texts().any(|text| text.starts_with("-R"));
                self.ask_if(removes, "remove system packages");
            }
            _ => return false,
        }
        true
    }

    fn kill(&mut self, call: Call<'_>) {
        let (signal, targets) = match call.args {
            [option, signal, rest @ ..] if among(&option.text, "-s -n --signal") => {
                (signal.text.as_str(), rest)
            }
            [signal, rest @ ..] if signal.text.starts_with('-') => (&signal.text[1..], rest),
            all => ("TERM", all),
        };
        if among(signal, "0 l") {
            return;
        }
        if targets.iter().any(|target| among(&target.text, "-1 1")) {
            self.forbid("kill all processes");
        }
        let is_gentle = among(
            signal.to_uppercase().trim_start_matches("SIG"),
            "TERM 15 INT 2 HUP 1 USR1 USR2 CONT",
        );
        let is_one =
            |text: &str| text.starts_with('%') || text.parse::<u32>().is_ok_and(|id| id > 1);
        self.ask_if(
            !is_gentle || !targets.iter().all(|target| is_one(&target.text)),
            "force kill processes",
        );
    }
}

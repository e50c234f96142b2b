//! Commands that delete, overwrite or expose files.

use super::{Call, Review, UNKNOWN, Word};
use crate::places::{Place, among, normalize};

/// How a file is written. Allowlists have a name for each way.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Via {
    Redirection,
    Tee,
    Copy,
    Edit,
}

pub(super) const BY_PATTERN: &str = "delete files by pattern";

/// Endings of files that a build makes again.
const LITTER: &str = "o a so obj pyc pyo class tmp temp log bak swp orig rej aux out pid gcda gcno";
const PRECIOUS: &str = "db sqlite sqlite3 pem key kdbx";

impl Review {
    pub(super) fn writes(&mut self, target: &Word, via: Via) {
        let place = self.place(&target.text);
        if place.is_disk() {
            return self.forbid("write to block device");
        }
        self.ask_if(place.is_socket(), "open a raw network connection");
        let is_anywhere = target.text.trim_start_matches('/').starts_with(UNKNOWN)
            || self.resolve(&target.text).starts_with(UNKNOWN);
        self.ask_if(is_anywhere, "write to a path that is not known yet");
        let risk = if place.has(".hermes")
            && (place.is_secret() || place.has("config.yaml state.db"))
        {
            "in-place edit of Hermes config/env"
        } else if place.is_system() || place.is_sensitive() {
            match (via, place.is_system()) {
                (Via::Redirection, _) => "overwrite system file via redirection",
                (Via::Tee, _) => "overwrite system file via tee",
                (Via::Copy, true) => "copy/move file into system config path",
                (Via::Copy, false) => "copy/move file into sensitive credential/SSH/shell-rc path",
                (Via::Edit, true) => "in-place edit of system config",
                (Via::Edit, false) => "in-place edit of sensitive credential/SSH/shell-rc path",
            }
        } else if place.is_env_file() || place.name() == "config.yaml" {
            match via {
                Via::Redirection => "overwrite project env/config via redirection",
                Via::Tee => "overwrite project env/config via tee",
                Via::Copy | Via::Edit => "overwrite project env/config file",
            }
        } else {
            return;
        };
        self.ask(risk);
    }

    pub(in crate::approval) fn reads(&mut self, source: &Word) {
        self.sources.push(normalize(&source.text));
        let place = self.place(&source.text);
        self.ask_if(place.is_secret(), "read credentials");
        self.ask_if(place.is_socket(), "open a raw network connection");
    }

    /// Looks for disks and files of credentials among the arguments, also in `name=path` and `@path`.
    pub(super) fn credentials_in(&mut self, call: Call<'_>) {
        let skipped = match call.program {
            "ssh" | "scp" | "sftp" | "ssh-copy-id" => "-i -F",
            "kubectl" | "helm" => "--kubeconfig",
            "git" => "-m --message",
            "ssh-add" | "find" | "chmod" => return,
            _ => "",
        };
        let mut operands = call.operands(skipped);
        if call.is("grep egrep fgrep rg ag")
            && !call.flag("ef", "regexp file")
            && !operands.is_empty()
        {
            operands.remove(0);
        }
        let attached =
            call.args.iter().filter(|word| word.text.starts_with('-') && skipped.is_empty());
        for word in operands.into_iter().chain(attached).filter(|word| !word.text.contains(' ')) {
            let path = word.text.rsplit(['=', '@', ':']).next().unwrap_or_default();
            let place = self.place(path);
            self.ask_if(!path.is_empty() && place.is_secret(), "read credentials");
            let only_describes = call.is("lsblk blkid smartctl") || call.has("-l print");
            self.ask_if(place.is_disk() && !only_describes, "change disks or partitions");
        }
    }

    pub(super) fn file_command(&mut self, call: Call<'_>) -> bool {
        match call.program {
            "rm" | "unlink" | "rimraf" | "trash" | "trash-put" => self.remove(call),
            "rmdir" => call.operands("").into_iter().for_each(|path| self.writes(path, Via::Edit)),
            "shred" | "srm" | "wipe" | "truncate" | "fallocate" => {
                self.ask("empty a file");
                call.operands("-s -n -l").into_iter().for_each(|path| self.writes(path, Via::Edit));
            }
            "cp" | "mv" | "ln" | "install" | "rsync" | "scp" => self.copy(call),
            "tee" | "sponge" | "touch" => {
                for path in call.operands("-d -t -r") {
                    self.writes(path, Via::Tee);
                    self.written.push(self.place(&path.text).name().to_owned());
                }
            }
            "dd" => {
                self.ask("disk copy");
                for path in call.texts().filter_map(|text| text.strip_prefix("of=")) {
                    self.writes(&Word::literal(path), Via::Copy);
                }
            }
            "chmod" | "chown" | "chgrp" | "chattr" | "setfacl" => self.permissions(call),
            "find" => self.find(call),
            "fd" | "fdfind" => {
                let at = call.texts().position(|text| among(text, "-x -X --exec --exec-batch"));
                let command = at.map_or(&[][..], |at| &call.args[at + 1..]);
                self.for_each_file(command, "{}", "find -exec/-execdir rm");
            }
            "rg" => self.scripts_in(call, "--pre"),
            "sort" => {
                call.values("-o --output").iter().for_each(|path| self.writes(path, Via::Copy))
            }
            "tar" | "bsdtar" | "unzip" | "zip" => self.archive(call),
            "gzip" | "bzip2" | "xz" | "zstd" | "patch" | "rename" | "dos2unix" | "nano" | "vi"
            | "vim" | "nvim" | "ed" | "ex" | "emacs" => {
                call.operands("").into_iter().for_each(|path| self.writes(path, Via::Edit));
                let has_commands =
                    call.is("ed ex") || call.has("-c --cmd --eval") && call.is("vi vim nvim emacs");
                if has_commands
                    || call.texts().any(|text| text.starts_with('+') && text.contains('!'))
                {
                    self.opaque();
                }
            }
            _ => return false,
        }
        true
    }

    fn remove(&mut self, call: Call<'_>) {
        let recursive = call.flag("rR", "recursive") || call.is("rimraf");
        self.ask_if(recursive, "recursive delete");
        for target in call.operands("") {
            let place = self.place(&target.text);
            if recursive && place.is_vital() {
                self.forbid("recursive delete of the root, a system folder or a home folder");
            }
            let inside = self.within_start(&target.text);
            let leaves_the_folder = inside.is_none() && !place.is_temporary();
            self.ask_if(leaves_the_folder || place.is_system(), "delete in root path");
            let is_everything = inside.is_some_and(|path| among(&path, ". * .* **"));
            self.ask_if(recursive && is_everything, "delete the whole working folder");
            let ending = place.name().rsplit_once('.').map_or("", |(_, ending)| ending);
            let is_many = target.text.contains(['*', '?', '[']) && !among(ending, LITTER);
            self.ask_if(is_many && !recursive || !target.is_known(), BY_PATTERN);
            let is_precious =
                place.is_sensitive() || place.is_env_file() || among(ending, PRECIOUS);
            self.ask_if(is_precious, "delete credentials, settings or a database");
        }
    }

    fn copy(&mut self, call: Call<'_>) {
        let mut sources = match call.program {
            "install" => call.operands("-t -m -o -g"),
            "scp" => call.operands("-i -F -P -o -J"),
            "rsync" => call.operands("-e --exclude --include"),
            _ => call.operands("-t"),
        };
        let folder =
            if call.is("rsync scp") { None } else { call.values("-t --target-directory").pop() };
        let Some(target) = folder.or_else(|| sources.pop().cloned()) else { return };
        self.writes(&target, Via::Copy);
        let is_remote = call.is("rsync scp") && target.text.contains(':');
        if let Some((_, path)) = target.text.split_once(':').filter(|_| is_remote) {
            self.writes(&Word::literal(path), Via::Copy);
        }
        for source in sources {
            let place = self.place(&source.text);
            if self.place(&target.text).is_vital() {
                let inside = format!("{}/{}", target.text, place.name());
                self.writes(&Word::literal(inside), Via::Copy);
            }
            // Under another name, a program would escape its rules.
            self.ask_if(
                place.is_system() && place.has("bin sbin") && !call.is("mv"),
                "copy or link a system program",
            );
            self.ask_if(place.is_stream() || place.name().ends_with("random"), "empty a file");
            self.ask_if(
                is_remote && self.is_private(&source.text),
                "send local data to another host",
            );
            if call.is("mv") {
                let is_lost = self.place(&target.text).is_stream();
                let is_needed = place.is_vital() || place.is_system() || place.is_sensitive();
                let is_unknown = source.text.starts_with(UNKNOWN);
                self.ask_if(
                    is_lost || is_needed || is_unknown || place.is_env_file(),
                    "move away important files",
                );
            }
        }
        if call.is("rsync") {
            let deletes =
                call.texts().any(|text| text.starts_with("--del") || text.starts_with("--remove-"));
            self.ask_if(deletes && !call.flag("n", "dry-run"), "recursive delete");
            self.scripts_in(call, "--rsync-path");
        }
        if call.is("install") {
            call.values("-m --mode").iter().for_each(|mode| self.mode(&mode.text));
        }
    }

    /// Whether a path holds what should not leave the machine unasked.
    pub(super) fn is_private(&self, path: &str) -> bool {
        let place = self.place(path);
        place.is_vital() || place.is_system() || place.is_sensitive() || place.is_env_file()
    }

    fn permissions(&mut self, call: Call<'_>) {
        let recursive = call.flag("R", "recursive");
        let is_setting = |text: &&str| !text.starts_with('-') || among(text, "-x -w -r -i -rwx");
        let mut operands = call.texts().filter(is_setting);
        let setting = operands.next().unwrap_or_default();
        match call.program {
            "chmod" => self.mode(setting),
            "chown" | "chgrp" => {
                let to_root = setting.split([':', '.']).any(|name| among(name, "root 0"));
                self.ask_if(to_root || recursive, "recursive chown to root");
            }
            _ => self.ask("change file attributes"),
        }
        let tightens = call.is("chmod") && among(setting.trim_start_matches('0'), "600 400 700");
        for path in operands {
            let place = self.place(path);
            let is_guarded =
                place.is_vital() || place.is_system() || place.is_secret() && !tightens;
            self.ask_if(is_guarded, "change permissions of system files");
            if setting.contains(['x', '7', '5']) {
                self.made_executable.push(place.name().to_owned());
            }
        }
    }

    fn mode(&mut self, mode: &str) {
        let (open, special) = match u32::from_str_radix(mode, 8) {
            Ok(bits) => (bits & 0o2 != 0, bits & 0o6000 != 0 || bits == 0),
            Err(_) => {
                let grants = || mode.split(',').filter_map(|clause| clause.split_once(['+', '=']));
                let open = grants()
                    .any(|(who, what)| who.contains(['o', 'a']) && what.contains(['w', 'u']));
                (open, grants().any(|(_, what)| what.contains('s')) || mode.contains("-r"))
            }
        };
        self.ask_if(open || mode.contains(UNKNOWN), "world/other-writable permissions");
        self.ask_if(special, "setuid or unreadable permissions");
    }

    fn find(&mut self, call: Call<'_>) {
        self.ask_if(call.has("-delete"), "find -delete");
        call.values("-fprint -fprintf -fprint0 -fls")
            .iter()
            .for_each(|path| self.writes(path, Via::Copy));
        let roots = call
            .after_options("")
            .iter()
            .take_while(|word| !word.text.starts_with(['-', '(', '!']));
        let guarded = roots.map(|root| root.text.as_str()).find(|root| self.is_private(root));
        let secret = call
            .values("-name -iname -path")
            .into_iter()
            .find(|name| Place::new(&name.text).is_secret());
        let found = secret.map_or(guarded.unwrap_or(".").to_owned() + "/found", |name| name.text);
        for (index, _) in
            call.texts().enumerate().filter(|(_, text)| among(text, "-exec -execdir -ok -okdir"))
        {
            let rest = call.args[index + 1..].iter().take_while(|word| !among(&word.text, "; +"));
            let example = |word: &Word| match word.text.contains("{}") {
                true => Word { text: word.text.replace("{}", &found), varies: true, braces: false },
                false => word.clone(),
            };
            self.on_many_files(&rest.map(example).collect::<Vec<_>>(), "find -exec/-execdir rm");
        }
    }

    fn archive(&mut self, call: Call<'_>) {
        self.download_saved |= self.downloaded;
        let mode = call.texts().next().unwrap_or_default();
        let extracts = call.is("unzip")
            || call.flag("x", "extract get")
            || !mode.starts_with('-') && mode.contains('x');
        if extracts && !call.is("zip") {
            let folders = call.values(if call.is("unzip") { "-d" } else { "-C --directory" });
            folders.iter().for_each(|folder| self.writes(folder, Via::Copy));
            self.ask_if(
                call.flag("P", "absolute-names") && !call.is("unzip"),
                "write to a path that is not known yet",
            );
        }
        self.ask_if(
            call.has("--remove-files --recursive-unlink")
                || call.is("zip") && call.flag("m", "move"),
            "recursive delete",
        );
        if call
            .texts()
            .any(|text| text.starts_with("--to-command") || text.starts_with("--checkpoint-action"))
        {
            self.opaque();
        }
        self.scripts_in(call, "--use-compress-program");
    }
}

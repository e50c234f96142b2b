//! Commands that reach other hosts.

use super::files::Via;
use super::{Call, Review, UNKNOWN, Word};
use crate::places::among;

const UPLOAD: &str = "send local data to another host";

impl Review {
    pub(super) fn network_command(&mut self, call: Call<'_>) -> bool {
        match call.program {
            "curl" | "wget" | "http" | "https" | "xh" | "aria2c" | "fetch" => self.request(call),
            "nc" | "ncat" | "netcat" => {
                self.ask_if(
                    !call.flag("z", "") || call.flag("ec", "exec sh-exec"),
                    "open a raw network connection",
                );
            }
            "socat" | "telnet" | "ftp" | "tftp" | "sftp" | "ngrok" | "cloudflared" | "nmap"
            | "masscan" | "hping3" | "tcpdump" => self.ask("open a raw network connection"),
            "openssl" => self.ask_if(call.has("s_server"), "open a raw network connection"),
            "mail" | "mailx" | "sendmail" | "mutt" | "ssh-copy-id" => self.ask(UPLOAD),
            "ssh" => {
                let valued = "-i -p -l -o -F -J -L -R -D -b -c -E -e -m -O -S -W -w";
                let remote = call.after_options(valued).get(1..).unwrap_or_default();
                let remote = Call { args: remote, ..call }.after_options(valued);
                let own = Call { args: &call.args[..call.args.len() - remote.len()], ..call };
                self.ask_if(own.flag("R", ""), "open a raw network connection");
                if own
                    .values("-o")
                    .iter()
                    .any(|option| option.text.to_lowercase().contains("command"))
                {
                    self.opaque();
                }
                self.ask_if(self.piped, UPLOAD);
                let cwd = self.cwd.take();
                match remote {
                    [] if own.flag("TNVG", "") && self.input.is_none() => {}
                    [] => self.shell_on_input(),
                    _ => self.inner_script(&Word::join(remote)),
                }
                self.cwd = cwd;
            }
            _ => return false,
        }
        true
    }

    fn request(&mut self, call: Call<'_>) {
        let outputs = match call.program {
            "wget" => "-O -P --output-document --directory-prefix",
            _ => "-o --output --output-dir",
        };
        call.values(outputs).iter().for_each(|path| self.writes(path, Via::Copy));

        let is_curl = call.is("curl");
        let bodies = call.values(match is_curl {
            true => {
                "-d -F --data --data-binary --data-raw --data-urlencode --data-ascii --json --form"
            }
            false => "--post-data --body-data",
        });
        let mut files =
            call.values(if is_curl { "-T --upload-file" } else { "--post-file --body-file" });
        for body in &bodies {
            let value = body.text.split_once('=').map_or(body.text.as_str(), |(_, value)| value);
            let path =
                [&body.text, value].into_iter().find_map(|text| text.strip_prefix(['@', '<']));
            files.extend(path.map(Word::literal));
        }
        let urls = || call.texts().filter(|text| text.contains("://") || is_loopback(text));
        let stays_here = urls().next().is_some() && urls().all(is_loopback);
        let computed = bodies.iter().any(|body| body.text.contains(UNKNOWN))
            || self.substituted && urls().any(|url| url.contains(UNKNOWN))
            || urls()
                .any(|url| url.split_once('?').is_some_and(|(_, query)| query.contains(UNKNOWN)))
            || call.is("http https xh")
                && (self.piped || call.texts().any(|text| text.contains('@')));
        self.ask_if((computed || !files.is_empty()) && !stays_here, UPLOAD);
        self.ask_if(files.iter().any(|file| self.is_private(&file.text)), UPLOAD);

        let methods = call.values("-X --request --method");
        let deletes = methods.iter().any(|method| method.text.eq_ignore_ascii_case("delete"));
        self.ask_if(deletes || call.has("DELETE"), "delete or change remote resources");
        let is_metadata =
            |text: &str| text.contains("169.254.") || text.contains("metadata.google.internal");
        self.ask_if(call.texts().any(is_metadata) || call.has("--unix-socket"), "read credentials");
        self.downloaded = true;
        self.download_saved |= !is_curl
            || call.flag("O", "remote-name")
            || call.values(outputs).iter().any(|path| !self.place(&path.text).is_stream());
    }
}

fn is_loopback(url: &str) -> bool {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let authority = rest.split('/').next().unwrap_or_default();
    !authority.contains('@')
        && among(authority.split(':').next().unwrap_or_default(), "localhost 127.0.0.1")
}

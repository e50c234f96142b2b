//! Time zones, read from their own file.
//!
//! `jiff` lists the system's whole zone folder on first use, which is a sixth of a short run's work.
//! These functions give the same zones, and leave to `jiff` whatever is not plainly a file there.

use std::path::Path;

use jiff::tz::TimeZone;

const FOLDER: &str = "/usr/share/zoneinfo/";
const MAX_BYTES: u64 = 1 << 20;

/// The zone with this IANA name, in any case.
pub fn time_zone(name: &str) -> Option<TimeZone> {
    from_own_file(name).or_else(|| TimeZone::get(name).ok())
}

/// The system's zone, or UTC if it has none.
pub fn system_time_zone() -> TimeZone {
    let linked = || {
        let target = std::fs::read_link("/etc/localtime").ok()?;
        from_own_file(target.to_str()?.split_once(FOLDER)?.1)
    };
    std::env::var_os("TZ").is_none().then(linked).flatten().unwrap_or_else(TimeZone::system)
}

fn from_own_file(name: &str) -> Option<TimeZone> {
    let is_plain = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_uppercase())
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_+-".contains(&byte))
    };
    // Elsewhere a file may open under a name in the wrong case. `jiff` knows UTC without one.
    let applies = cfg!(target_os = "linux") && std::env::var_os("TZDIR").is_none() && name != "UTC";
    if !applies || !name.split('/').all(is_plain) {
        return None;
    }
    TimeZone::tzif(name, &crate::read_bytes(Path::new(FOLDER).join(name), MAX_BYTES).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_zone_is_the_one_that_jiff_gives() {
        let names = jiff::tz::db().available().map(|name| name.to_string());
        for name in names.chain(["UTC".into(), "asia/TOKYO".into()]) {
            assert_eq!(time_zone(&name), TimeZone::get(&name).ok(), "{name}");
        }
        assert_eq!(system_time_zone(), TimeZone::system());
    }

    #[test]
    fn a_path_is_no_zone() {
        for name in ["", "Asia", "Asia/../UTC", "/etc/localtime", "../zoneinfo/UTC", "Mars/Base"] {
            assert_eq!(time_zone(name), None, "{name}");
        }
    }
}

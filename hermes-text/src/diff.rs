//! Unified diffs.

use std::time::Duration;

use similar::TextDiff;

/// After this long the diff is finished coarsely. It is still correct, only longer.
const PATIENCE: Duration = Duration::from_secs(1);

/// The change from `old` to `new` as a unified diff that names `path`. Empty if they are equal.
///
/// ```
/// let diff = hermes_text::unified_diff("notes.txt", "one\n", "two\n");
/// assert_eq!(diff, "--- a/notes.txt\n+++ b/notes.txt\n@@ -1 +1 @@\n-one\n+two\n");
/// ```
pub fn unified_diff(path: &str, old: &str, new: &str) -> String {
    let name = path.trim_start_matches('/').replace('\n', "\\n");
    TextDiff::configure()
        .timeout(PATIENCE)
        .diff_lines(old, new)
        .unified_diff()
        .header(&format!("a/{name}"), &format!("b/{name}"))
        .to_string()
}

//! Scores from 0 to 1 against rollouts: each candidate as a point, and the best so far as a line.

use std::fmt::Write;

const COLUMNS: usize = 60;
const ROWS: usize = 10;

/// For terminals and pull requests, which show no attached image.
pub(super) fn text(points: &[(u64, f64)], rollouts: u64) -> String {
    let column = |calls: u64| (calls.min(rollouts) * COLUMNS as u64 / rollouts.max(1)) as usize;
    let row = |score: f64| ((1.0 - score.clamp(0.0, 1.0)) * ROWS as f64).round() as usize;
    let mut grid = [[' '; COLUMNS + 1]; ROWS + 1];
    let best = |at| points.iter().filter(|it| column(it.0) <= at).map(|it| row(it.1)).min();
    (0..=COLUMNS).filter_map(|at| Some((best(at)?, at))).for_each(|(row, at)| grid[row][at] = '-');
    points.iter().for_each(|&(calls, score)| grid[row(score)][column(calls)] = 'o');
    let mut plot = String::new();
    for (at, line) in grid.iter().enumerate() {
        let score = 1.0 - at as f64 / ROWS as f64;
        let _ = writeln!(plot, "{score:.1} |{}", String::from_iter(line).trim_end());
    }
    plot + &format!("    +{}\n     0{rollouts:>COLUMNS$} rollouts", "-".repeat(COLUMNS + 1))
}

pub(super) fn svg(points: &[(u64, f64)], rollouts: u64) -> String {
    let (mut line, mut dots, mut best) = (String::new(), String::new(), f64::INFINITY);
    for &(calls, score) in points {
        let x = 50.0 + 530.0 * calls as f64 / rollouts.max(1) as f64;
        let y = 270.0 - 250.0 * score.clamp(0.0, 1.0);
        best = best.min(y);
        let _ = match line.is_empty() {
            true => write!(line, "M{x:.1} {y:.1}"),
            false => write!(line, "H{x:.1}V{best:.1}"),
        };
        let _ = write!(dots, r#"<circle cx="{x:.1}" cy="{y:.1}" r="4"/>"#);
    }
    let end = if line.is_empty() { "" } else { "H580" };
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 600 310" font-family="sans-serif" font-size="12" text-anchor="middle">
<title>Validation score against rollouts</title>
<rect width="600" height="310" fill="white"/>
<path d="M50 20V270H580" fill="none" stroke="black"/>
<text x="38" y="24">1</text><text x="38" y="274">0</text>
<text transform="translate(24 145) rotate(-90)">validation score</text>
<text x="50" y="288">0</text><text x="580" y="288">{rollouts}</text><text x="315" y="296">rollouts</text>
<path d="{line}{end}" fill="none" stroke="#2563eb" stroke-width="2"/>
<g fill="#2563eb">{dots}</g>
</svg>
"##
    )
}

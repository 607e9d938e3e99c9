//! Outcomes as an SVG chart: for each workload, our time beside the fastest peer's.

use crate::Outcome;

const WIDTH: f64 = 860.0;
const LEFT: f64 = 250.0;
const LONGEST_BAR: f64 = 300.0;
const TOP: f64 = 56.0;
const ROW: f64 = 40.0;

fn text(x: f64, y: f64, style: &str, words: &str) -> String {
    format!("<text x='{x:.0}' y='{y:.0}' {style}>{words}</text>\n")
}

pub fn draw(outcomes: &[&Outcome]) -> String {
    let height = TOP + ROW * outcomes.len() as f64 + 8.0;
    let times = |outcome: &Outcome| [outcome.times[0].median(), outcome.fastest_peer().1.median()];
    let slowest = outcomes.iter().flat_map(|outcome| times(outcome)).fold(0.0, f64::max);

    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{height}' \
         font-family='sans-serif' font-size='13' fill='#222'>\n\
         <rect width='100%' height='100%' fill='#fff'/>\n"
    );
    let title = "Nanoseconds per take and return: magpool and the fastest peer (shorter is faster)";
    svg += &text(16.0, 30.0, "font-size='16' font-weight='bold'", title);
    for (row, outcome) in outcomes.iter().enumerate() {
        let y = TOP + ROW * row as f64;
        svg += &text(LEFT - 10.0, y + 19.0, "text-anchor='end'", &outcome.workload.name);
        let bars =
            [(y, "#0b6bcb", "magpool"), (y + 15.0, "#a9b1ba", outcome.fastest_peer().0.name)];
        for ((y, colour, name), time) in bars.into_iter().zip(times(outcome)) {
            let length = LONGEST_BAR * time / slowest;
            svg += &format!(
                "<rect x='{LEFT}' y='{y}' width='{length:.1}' height='14' fill='{colour}'/>\n"
            );
            svg += &text(
                LEFT + length + 6.0,
                y + 11.0,
                "font-size='11'",
                &format!("{time:.1} {name}"),
            );
        }
        let ratio = format!("{:.1}×", outcome.ratios(outcome.fastest_peer().1).median());
        svg += &text(WIDTH - 16.0, y + 19.0, "text-anchor='end' font-weight='bold'", &ratio);
    }
    svg + "</svg>\n"
}

//! Charts as SVG that needs no script, style sheet or font.

mod axis;

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use allot_config::units::show_time;

pub use self::axis::Axis;

/// Okabe and Ito's, which colour-blind readers can tell apart.
const COLOURS: [&str; 7] =
    ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"];
/// For when the colours run out.
const DASHES: [&str; 3] = ["none", "6 3", "2 2"];

const WIDTH: f64 = 720.0;
const HEIGHT: f64 = 240.0;
const RIGHT: f64 = WIDTH - 24.0;
const LINE: f64 = 18.0;
const BAR: f64 = 9.0;

/// Any text, safe inside an element or a quoted attribute.
pub struct Escaped<'a>(pub &'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(c)),
            _ if c.is_control() => write!(f, "{}", c.escape_debug()),
            _ => write!(f, "{c}"),
        })
    }
}

pub struct Lines {
    pub title: String,
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<(String, Vec<(f64, f64)>)>,
}

/// A group of horizontal bars for each row, with one bar of each series.
pub struct Bars {
    pub title: String,
    /// What the times are.
    pub measure: String,
    pub rows: Vec<String>,
    /// With a time for each row.
    pub series: Vec<(String, Vec<Option<Duration>>)>,
}

/// The area inside the axes.
struct Frame {
    left: f64,
    top: f64,
    bottom: f64,
}

impl Frame {
    fn new(left: f64, series: usize, height: f64) -> Self {
        let top = 44.0 + LINE * series as f64;
        Self { left, top, bottom: top + height }
    }

    fn x(&self, axis: &Axis, value: f64) -> f64 {
        self.left + axis.position(value) * (RIGHT - self.left)
    }

    fn y(&self, axis: &Axis, value: f64) -> f64 {
        self.bottom - axis.position(value) * (self.bottom - self.top)
    }

    /// Opens the picture, with its title, its legend and the lower axis.
    fn open<'a>(
        &self,
        f: &mut Formatter<'_>,
        title: &str,
        names: impl Iterator<Item = &'a String>,
        axis: &Axis,
    ) -> fmt::Result {
        let (Self { left, top, bottom }, title, height) =
            (self, Escaped(title), self.bottom + 46.0);
        writeln!(
            f,
            r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" role="img" aria-label="{title}" font-family="sans-serif" font-size="12" fill="#222">"##
        )?;
        writeln!(f, r##"<rect width="100%" height="100%" fill="#fff"/>"##)?;
        writeln!(f, r#"<text x="8" y="20" font-size="14" font-weight="bold">{title}</text>"#)?;
        for (series, name) in names.enumerate() {
            let y = 38.0 + LINE * series as f64;
            writeln!(f, r#"<path d="M8 {y}h24" stroke-width="4" {}/>"#, stroke(series))?;
            text(f, 38.0, y + 4.0, "start", name)?;
        }
        for (value, label) in axis.ticks() {
            let x = self.x(axis, *value);
            writeln!(f, r##"<path d="M{x:.1} {top}V{bottom}" stroke="#e4e4e4"/>"##)?;
            text(f, x, bottom + 16.0, "middle", label)?;
        }
        text(f, (left + RIGHT) / 2.0, bottom + 36.0, "middle", axis.name())
    }
}

impl Display for Lines {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let frame = Frame::new(72.0, self.series.len(), HEIGHT);
        frame.open(f, &self.title, self.series.iter().map(|(name, _)| name), &self.x)?;
        for (value, label) in self.y.ticks() {
            let y = frame.y(&self.y, *value);
            writeln!(f, r##"<path d="M{} {y:.1}H{RIGHT}" stroke="#e4e4e4"/>"##, frame.left)?;
            text(f, frame.left - 6.0, y + 4.0, "end", label)?;
        }
        writeln!(f, r#"<g transform="rotate(-90)">"#)?;
        text(f, -(frame.top + frame.bottom) / 2.0, 16.0, "middle", self.y.name())?;
        writeln!(f, "</g>")?;
        for (series, (_, points)) in self.series.iter().enumerate() {
            write!(f, r#"<polyline fill="none" stroke-width="1.6" {} points=""#, stroke(series))?;
            for &(x, y) in points {
                write!(f, "{:.1},{:.1} ", frame.x(&self.x, x), frame.y(&self.y, y))?;
            }
            writeln!(f, r#""/>"#)?;
        }
        writeln!(f, "</svg>")
    }
}

impl Display for Bars {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let times = self.series.iter().flat_map(|(_, times)| times).flatten();
        let axis = Axis::waits(&self.measure, times.copied().max().unwrap_or_default());
        let group = (BAR + 3.0) * self.series.len() as f64 + 10.0;
        let longest = self.rows.iter().map(|name| name.chars().count()).max().unwrap_or(0);
        let left = (20.0 + 7.0 * longest as f64).min(WIDTH / 2.0);
        let frame = Frame::new(left, self.series.len(), group * self.rows.len() as f64);
        frame.open(f, &self.title, self.series.iter().map(|(name, _)| name), &axis)?;
        for (row, name) in self.rows.iter().enumerate() {
            let top = frame.top + group * row as f64;
            text(f, left - 8.0, top + group / 2.0 + 4.0, "end", name)?;
            for (series, (_, times)) in self.series.iter().enumerate() {
                let Some(&Some(time)) = times.get(row) else { continue };
                let x = frame.x(&axis, time.as_secs_f64()).max(left + 1.0);
                let y = top + 11.0 + (BAR + 3.0) * series as f64;
                let (stroke, label) = (stroke(series), show_time(time));
                writeln!(f, r#"<path d="M{left} {y}H{x:.1}" stroke-width="{BAR}" {stroke}/>"#)?;
                writeln!(
                    f,
                    r#"<text x="{:.1}" y="{}" font-size="10">{label}</text>"#,
                    x + 4.0,
                    y + 3.5
                )?;
            }
        }
        writeln!(f, "</svg>")
    }
}

fn stroke(series: usize) -> String {
    let dashes = DASHES[series / COLOURS.len() % DASHES.len()];
    format!(r#"stroke="{}" stroke-dasharray="{dashes}""#, COLOURS[series % COLOURS.len()])
}

fn text(f: &mut Formatter<'_>, x: f64, y: f64, anchor: &str, text: &str) -> fmt::Result {
    writeln!(f, r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{}</text>"#, Escaped(text))
}

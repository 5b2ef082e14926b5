//! The dashboard's files. Internal: no stable interface.
//!
//! They are served as they are written, and know only the HTTP API.

pub const SIGNED_OUT: &str = include_str!("../pages/signed-out.html");

/// The first parts of the paths that the page shows by itself.
const VIEWS: [&str; 6] = ["", "devices", "queues", "jobs", "usage", "pools"];

macro_rules! files {
    ($($name:literal),* $(,)?) => { [$((concat!("/", $name), include_str!(concat!("../pages/", $name)))),*] };
}

const FILES: &[(&str, &str)] = &files![
    "api.js",
    "app.js",
    "chart.js",
    "devices.js",
    "dom.js",
    "format.js",
    "icon.svg",
    "job.js",
    "jobs.js",
    "log.js",
    "node.js",
    "parts.js",
    "place.js",
    "pools.js",
    "queues.js",
    "style.css",
    "teams.js",
    "usage.js",
];

/// With its media type.
pub fn file(path: &str) -> Option<(&'static str, &'static str)> {
    if VIEWS.contains(&path.split('/').nth(1)?) {
        return Some(("text/html; charset=utf-8", include_str!("../pages/index.html")));
    }
    let (_, text) = FILES.iter().find(|(name, _)| *name == path)?;
    let kind = match path.rsplit('.').next()? {
        "js" => "text/javascript; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        _ => "image/svg+xml",
    };
    Some((kind, text))
}

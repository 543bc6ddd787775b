//! The files of the dashboard, which are all inside the binary.

use std::sync::LazyLock;

use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};

macro_rules! embedded {
    ($($name:literal),+ $(,)?) => { [$(($name, include_str!(concat!("web/", $name)))),+] };
}

const FILES: [(&str, &str); 16] = embedded![
    "style.css",
    "api.js",
    "app.js",
    "asset.js",
    "charts.js",
    "dom.js",
    "fleet.js",
    "format.js",
    "history.js",
    "maintenance.js",
    "marks.js",
    "spectra.js",
    "status.js",
    "trends.js",
    "verdict.js",
    "views.js",
];

/// The crate gives its scripts only as HTML elements.
static PLOTLY: LazyLock<String> = LazyLock::new(|| {
    let html = plotly::Plot::offline_js_sources();
    let scripts =
        html.split("<script type=\"text/javascript\">").filter_map(|element| Some(element.rsplit_once("</script>")?.0));
    scripts.into_iter().find(|script| script.contains("plotly.js v")).unwrap_or_default().to_owned()
});

pub async fn get_index() -> Html<&'static str> {
    Html(include_str!("web/index.html"))
}

pub async fn get_file(Path(name): Path<String>) -> Response {
    let content_type = (
        header::CONTENT_TYPE,
        if name.ends_with(".css") { "text/css; charset=utf-8" } else { "text/javascript; charset=utf-8" },
    );
    match FILES.iter().find(|(file_name, _)| *file_name == name) {
        Some((_, text)) => ([content_type], *text).into_response(),
        None if name == "plotly.js" => {
            ([content_type, (header::CACHE_CONTROL, "max-age=86400")], PLOTLY.as_str()).into_response()
        }
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

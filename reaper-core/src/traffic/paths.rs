//! The paths that say something about who asks for them.

/// Files that crawlers fetch by convention, whole or as the start of a name.
const FOR_CRAWLERS: [&str; 9] = [
    "/robots.txt",
    "/sitemap",
    "/ads.txt",
    "/app-ads.txt",
    "/sellers.json",
    "/humans.txt",
    "/llms.txt",
    "/security.txt",
    "/.well-known/security.txt",
];

/// Hidden files and folders that hold secrets, and that no app serves on purpose.
const SECRETS: [&str; 13] = [
    ".env",
    ".git",
    ".svn",
    ".hg",
    ".aws",
    ".ssh",
    ".ds_store",
    ".htaccess",
    ".htpasswd",
    ".npmrc",
    ".docker",
    ".vscode",
    ".idea",
];

/// Whether a request for `path` comes from a crawler or a scanner, whoever it says that it is.
pub(crate) fn is_bot_path(path: &str) -> bool {
    let is_for_crawlers = FOR_CRAWLERS.iter().any(|name| match *name {
        "/sitemap" => path.starts_with(name) && (path.contains(".xml") || path.ends_with(".txt")),
        name => path == name,
    });
    // Further down, such a name may be a file that a forge or an editor really serves.
    let is_probe = path.split('/').nth(1).is_some_and(is_secret)
        || ["/.env", "/.git/config"].iter().any(|end| path.ends_with(end));
    is_for_crawlers || is_probe
}

/// What anything that finds a domain asks for first, so that a success there proves nothing.
pub(crate) fn is_front_door(path: &str) -> bool {
    matches!(path, "/" | "/favicon.ico")
}

/// `.env`, `.env.local` and `.git`, but not `.github` or `repo.git`.
fn is_secret(segment: &str) -> bool {
    let Some(name) = segment.strip_prefix('.') else { return false };
    let stem = name.split(|c: char| !c.is_ascii_alphabetic() && c != '_').next().unwrap_or(name);
    SECRETS.iter().any(|secret| secret[1..].eq_ignore_ascii_case(stem))
}

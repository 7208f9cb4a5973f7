//! What a user agent says of its sender.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

/// Uptime checks, and the health checks of balancers and orchestrators.
#[rustfmt::skip]
const MONITORS: &[&str] = &[
    "uptimerobot", "uptime-kuma", "uptimechecks", "uptimebot", "uptime.com", "better uptime",
    "pingdom", "statuscake", "site24x7", "freshping", "hetrixtools", "updown.io",
    "ohdear", "better stack", "nodeping", "newrelicpinger", "datadog agent", "cronitor", "gatus/",
    "zabbix", "nagios", "check_http", "monit/", "blackbox exporter", "blackbox-exporter",
    "kube-probe", "elb-healthchecker", "googlehc", "route53-health-check", "consul health check",
    "jetmon",
];

/// What fetches a link because someone has just shared it, or asked about it.
#[rustfmt::skip]
const PREVIEWS: &[&str] = &[
    "facebookexternalhit", "whatsapp", "slackbot", "slack-imgproxy", "twitterbot", "discordbot",
    "telegrambot", "linkedinbot", "skypeuripreview", "mattermost", "mastodon", "bluesky",
    "googleimageproxy", "chatgpt-user", "claude-user", "perplexity-user",
];

/// Crawlers and scanners that the words below would miss.
#[rustfmt::skip]
const BOTS: &[&str] = &[
    "crawler", "spider", "googlebot", "googleother", "bingbot", "yandexbot", "yahoo! slurp",
    "meta-externalagent", "gptbot", "claudebot", "scrapy", "censys", "zgrab", "masscan", "nmap scripting",
    "nuclei", "nikto",  "palo alto networks", "internetmeasurement",
    "internet-measurement", "netcraft", "l9scan", "l9explore", "leakix", "shodan",
];

const TRADES: &[&str] = &["bot", "scanner"];
/// With none of these, a trade may be part of the name of a chat bot, an app, or a Cubot phone.
const CRAWLER_MANNERS: &[&str] = &["http://", "https://", "compatible;"];

/// Who a request says that it is from. Where several fit, the last here wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sender {
    /// `curl`, git, an HTTP library, or no user agent.
    Plain,
    /// A browser, with or without a screen, or something that poses as one.
    Browser,
    Bot,
    Preview,
    Monitor,
}

#[derive(Clone, Copy)]
enum Word {
    Name(Sender),
    Trade,
    CrawlerManner,
}

struct Vocabulary {
    search: AhoCorasick,
    meanings: Vec<Word>,
}

static VOCABULARY: LazyLock<Vocabulary> = LazyLock::new(|| {
    let lists = [
        (MONITORS, Word::Name(Sender::Monitor)),
        (PREVIEWS, Word::Name(Sender::Preview)),
        (BOTS, Word::Name(Sender::Bot)),
        (TRADES, Word::Trade),
        (CRAWLER_MANNERS, Word::CrawlerManner),
    ];
    let (words, meanings): (Vec<&str>, _) = lists
        .iter()
        .flat_map(|(words, meaning)| words.iter().map(|word| (*word, *meaning)))
        .unzip();
    let search = AhoCorasick::builder()
        .ascii_case_insensitive(true)
        .kind(Some(AhoCorasickKind::DFA))
        .build(words)
        .expect("a few short words fit any automaton");
    Vocabulary { search, meanings }
});

impl Sender {
    pub fn of(user_agent: &[u8]) -> Self {
        let poses_as_browser = user_agent.starts_with(b"Mozilla/");
        let mut sender = if poses_as_browser { Self::Browser } else { Self::Plain };
        let mut names_trade = false;
        let mut has_crawler_manners = false;
        for found in VOCABULARY.search.find_overlapping_iter(user_agent) {
            match VOCABULARY.meanings[found.pattern()] {
                Word::Name(named) => sender = sender.max(named),
                Word::Trade => names_trade = true,
                Word::CrawlerManner => has_crawler_manners = true,
            }
        }
        // Some scanners give the address that they ask for as their name.
        let is_address = user_agent.starts_with(b"http://") || user_agent.starts_with(b"https://");
        if is_address || (names_trade && has_crawler_manners) {
            sender.max(Self::Bot)
        } else {
            sender
        }
    }
}

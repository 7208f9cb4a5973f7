//! The shape in which each chat service takes a message.

use reqwest::Url;
use serde::Deserialize;
use serde_json::{Value, json};

const DISCORD_MAX_LENGTH: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AlertFormat {
    Slack,
    Discord,
    Teams,
    GoogleChat,
    Json,
}

impl AlertFormat {
    /// By the webhook's host.
    pub fn of(url: &Url) -> Self {
        let host = format!(".{}", url.host_str().unwrap_or_default());
        let is_under = |domains: &[&str]| domains.iter().any(|domain| host.ends_with(domain));
        if is_under(&[".hooks.slack.com", ".hooks.slack-gov.com"]) {
            Self::Slack
        } else if is_under(&[".discord.com", ".discordapp.com"]) {
            // Discord takes Slack's shape at this address.
            if url.path().ends_with("/slack") { Self::Slack } else { Self::Discord }
        } else if is_under(&[".webhook.office.com", ".logic.azure.com", ".api.powerplatform.com"]) {
            Self::Teams
        } else if is_under(&[".chat.googleapis.com"]) {
            Self::GoogleChat
        } else {
            Self::Json
        }
    }

    /// `alert` is the alert as JSON. Its text has apps' names in it, which must mention nobody.
    pub fn body(self, alert: Value) -> Value {
        let text = alert["text"].as_str().unwrap_or_default();
        match self {
            Self::Slack => {
                json!({ "text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;") })
            }
            Self::Discord => {
                let content: String = text.chars().take(DISCORD_MAX_LENGTH).collect();
                json!({ "content": content, "allowed_mentions": { "parse": [] } })
            }
            Self::Teams => {
                let line = json!({ "type": "TextBlock", "text": text, "wrap": true });
                let card = json!({ "type": "AdaptiveCard", "version": "1.2", "body": [line] });
                let attachment = json!({ "contentType": "application/vnd.microsoft.card.adaptive", "content": card });
                json!({ "type": "message", "attachments": [attachment] })
            }
            // It refuses any other field, and has no way to escape `<users/all>`.
            Self::GoogleChat => json!({ "text": text.replace('<', "‹").replace('>', "›") }),
            Self::Json => alert,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_gets_its_own_shape() {
        let alert = json!({ "text": "<!here> & co", "kind": "app_error" });
        for (url, place, text, fields) in [
            ("https://hooks.slack.com/services/1", "/text", "&lt;!here&gt; &amp; co", 1),
            ("https://discord.com/api/webhooks/1/a", "/content", "<!here> & co", 2),
            ("https://discord.com/api/webhooks/1/a/slack", "/text", "&lt;!here&gt; &amp; co", 1),
            (
                "https://a.webhook.office.com/1",
                "/attachments/0/content/body/0/text",
                "<!here> & co",
                2,
            ),
            ("https://chat.googleapis.com/v1/spaces/1", "/text", "‹!here› & co", 1),
            ("https://notdiscord.com/", "/kind", "app_error", 2),
        ] {
            let body = AlertFormat::of(&url.parse().unwrap()).body(alert.clone());
            assert_eq!(body.pointer(place).unwrap(), text, "{url}");
            assert_eq!(body.as_object().unwrap().len(), fields, "{url}");
        }
    }
}

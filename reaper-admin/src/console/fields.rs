//! The fields of a form or a query, where a name may repeat.

#[derive(Default)]
pub struct Fields(Vec<(String, String)>);

impl Fields {
    pub fn parse(encoded: &[u8]) -> Self {
        let fields = form_urlencoded::parse(encoded);
        Self(fields.map(|(name, value)| (name.into(), value.replace("\r\n", "\n"))).collect())
    }

    /// Leaves out those that are empty.
    pub fn encode<'a>(fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
        let filled = fields.into_iter().filter(|(_, value)| !value.is_empty());
        form_urlencoded::Serializer::new(String::new()).extend_pairs(filled).finish()
    }

    /// Empty if there is none.
    pub fn one(&self, name: &'static str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    pub fn all(&self, name: impl AsRef<str>) -> impl Iterator<Item = &str> {
        let named = self.0.iter().filter(move |(key, _)| key == name.as_ref());
        named.map(|(_, value)| value.as_str())
    }
}

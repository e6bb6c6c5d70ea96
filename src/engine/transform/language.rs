//! The language to translate into, with a worked example where we have one.

/// Shows each kind of placeholder, since a small model follows an example better than a rule.
pub(super) const ENGLISH_EXAMPLE: &str = "Run {1}, then read <a1>the guide</a1> or <a2>ask us</a2>.";
/// Without this second example, headings and cells come back as sentences, or with the marks of the first.
const FRAGMENT: &str = "Next steps";
const CHINESE_EXAMPLE: &str = "运行 {1}，然后阅读<a1>指南</a1>或<a2>咨询我们</a2>。";

/// Segments, each with its answer.
pub(super) type Examples = &'static [(&'static str, &'static str)];

/// The English name, other names, and the example in that language.
const KNOWN: &[(&str, &[&str], Examples)] = &[
    (
        "English",
        &["en", "en-us", "英文", "英语"],
        &[(CHINESE_EXAMPLE, ENGLISH_EXAMPLE), ("后续步骤", FRAGMENT)],
    ),
    (
        "Simplified Chinese",
        &["zh", "zh-cn", "zh-hans", "chinese", "中文", "简体中文", "汉语"],
        &[(ENGLISH_EXAMPLE, CHINESE_EXAMPLE), (FRAGMENT, "后续步骤")],
    ),
    (
        "Traditional Chinese",
        &["zh-tw", "zh-hk", "zh-hant", "繁体中文", "繁體中文"],
        &[(ENGLISH_EXAMPLE, "執行 {1}，然後閱讀<a1>指南</a1>或<a2>詢問我們</a2>。"), (FRAGMENT, "後續步驟")],
    ),
    (
        "Japanese",
        &["ja", "ja-jp", "日本語", "日语", "日文"],
        &[
            (ENGLISH_EXAMPLE, "{1} を実行してから、<a1>ガイド</a1>を読むか<a2>お問い合わせください</a2>。"),
            (FRAGMENT, "次のステップ"),
        ],
    ),
    (
        "Korean",
        &["ko", "ko-kr", "한국어", "韩语"],
        &[
            (ENGLISH_EXAMPLE, "{1}을 실행한 다음 <a1>가이드</a1>를 읽거나 <a2>문의하세요</a2>."),
            (FRAGMENT, "다음 단계"),
        ],
    ),
    (
        "French",
        &["fr", "fr-fr", "français", "法语"],
        &[
            (ENGLISH_EXAMPLE, "Lancez {1}, puis lisez <a1>le guide</a1> ou <a2>contactez-nous</a2>."),
            (FRAGMENT, "Étapes suivantes"),
        ],
    ),
    (
        "German",
        &["de", "de-de", "deutsch", "德语"],
        &[
            (
                ENGLISH_EXAMPLE,
                "Führen Sie {1} aus und lesen Sie dann <a1>die Anleitung</a1> oder <a2>fragen Sie uns</a2>.",
            ),
            (FRAGMENT, "Nächste Schritte"),
        ],
    ),
    (
        "Spanish",
        &["es", "es-es", "español", "西班牙语"],
        &[
            (ENGLISH_EXAMPLE, "Ejecute {1} y luego lea <a1>la guía</a1> o <a2>pregúntenos</a2>."),
            (FRAGMENT, "Próximos pasos"),
        ],
    ),
    (
        "Portuguese",
        &["pt", "português", "葡萄牙语"],
        &[
            (ENGLISH_EXAMPLE, "Execute {1} e depois leia <a1>o guia</a1> ou <a2>fale conosco</a2>."),
            (FRAGMENT, "Próximos passos"),
        ],
    ),
    (
        "Italian",
        &["it", "it-it", "italiano", "意大利语"],
        &[
            (ENGLISH_EXAMPLE, "Esegui {1}, poi leggi <a1>la guida</a1> o <a2>chiedi a noi</a2>."),
            (FRAGMENT, "Prossimi passi"),
        ],
    ),
    (
        "Russian",
        &["ru", "ru-ru", "русский", "俄语"],
        &[
            (
                ENGLISH_EXAMPLE,
                "Запустите {1}, затем прочитайте <a1>руководство</a1> или <a2>спросите нас</a2>.",
            ),
            (FRAGMENT, "Следующие шаги"),
        ],
    ),
];

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Language {
    pub name: String,
    pub examples: Examples,
}

impl Language {
    /// Any name will do; one that we don't know goes to the model as it was given.
    pub fn named(given: &str) -> Self {
        Self::known(given).unwrap_or_else(|| Self { name: given.trim().into(), examples: &[] })
    }

    pub fn known(given: &str) -> Option<Self> {
        let wanted = given.trim().to_lowercase().replace('_', "-");
        let &(name, _, examples) = KNOWN
            .iter()
            .find(|(name, others, _)| name.eq_ignore_ascii_case(&wanted) || others.contains(&&*wanted))?;
        Some(Self { name: name.into(), examples })
    }
}

#[cfg(test)]
mod tests {
    use super::super::document::placeholder::same_markup;
    use super::*;

    #[test]
    fn codes_and_native_names_mean_the_same_language() {
        assert_eq!(Language::named("zh_CN"), Language::named("中文"));
        assert_eq!(Language::named("FRENCH").name, "French");
        assert_eq!(Language::named(" Welsh"), Language { name: "Welsh".into(), examples: &[] });
    }

    #[test]
    fn every_example_keeps_its_placeholders() {
        assert!(KNOWN.iter().flat_map(|(.., examples)| *examples).all(|(from, to)| same_markup(from, to)));
    }
}

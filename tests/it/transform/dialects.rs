//! Documents in which prose and code are easily taken for each other.

use dsh_bench::engine::transform::document::Format;

use super::properties::spliced;
use super::{echo, translate};
use crate::support::Bench;

/// In each document the prose, and nothing else, is the word "Prose".
#[track_caller]
fn only_the_prose_changes(format: Format, documents: &[&str]) {
    for source in documents.iter().flat_map(|text| [text.to_string(), text.replace('\n', "\r\n")]) {
        let result = spliced(&source, format, str::to_ascii_uppercase);
        assert_eq!(result.text, source.replace("Prose", "PROSE"));
    }
}

#[test]
fn front_matter_is_at_the_front_and_a_section_between_rules_is_prose() {
    only_the_prose_changes(
        Format::Markdown,
        &[
            "Prose\n\n---\n## Prose\nProse\n\n---\n\nProse\n",
            "---\n\ntitle: kept\n---\nProse\n",
            "---\n---\nProse\n\n---\n",
            "---\n\nProse\n\n---\n",
            "+++\ntitle = 'kept'\n+++\nProse\n",
            "Prose\n\n---\nlayout: kept\nclass: too\n---\n\nProse\n",
        ],
    );
}

#[test]
fn code_in_html_stays_code_after_a_blank_line() {
    only_the_prose_changes(
        Format::Markdown,
        &[
            "<table><tr><td>Prose<pre>\nkept\n\nkept *too*\n\n<div>kept</div>\n\nkept</pre> Prose\n\nProse\n",
            "<code>\n\nkept\n\n</code>\n\nProse\n",
            "<div>\n  <pre>\n    kept\n\n    </pre>\n</div>\n\nProse\n",
            "<div translate=\"no\">\n\n# kept\n\n</div>\n\nProse\n",
            "Prose <code>\n\nProse\n",
            "<iframe src=a />\n\nProse\n",
        ],
    );
}

#[test]
fn what_site_generators_read_stays() {
    only_the_prose_changes(
        Format::Markdown,
        &[
            "{% highlight ruby %}\ndef kept\n\n<p>kept</p>\n\nend\n{% endhighlight %}\n\nProse\n",
            "{{< highlight go >}}\nfunc kept\n{{< /highlight >}}\nProse\n",
            "[toc]\n\nProse\n: Prose\n\n*[css]: kept words\n\n--8<-- \"kept.md\"\n",
            "Prose \\(x_i + \\frac{a}{b}\\) Prose \\[ a = b \\] \\(n\\)\n\n\\[\nx = y\n\\]\n\nProse \\[Prose\\]\n",
            "\u{1b}[32mProse\u{1b}[0m\n",
        ],
    );
}

#[test]
fn what_is_indented_under_an_admonition_a_tab_or_a_definition_is_prose() {
    only_the_prose_changes(
        Format::Markdown,
        &[
            "!!! note \"Prose\"\n\n    Prose\n\n    - Prose\n\n    ```\n    kept\n\n    ```\n\n        kept\n\nProse\n\n    kept\n",
            "Prose\n???+ tip\n\tProse\n\n\t!!! 注意\n\n\t\tProse\n",
            "=== \"kept\"\n\n    Prose\n\n1. Prose\n\n    !!! note\n\n        Prose\n",
            "Prose\n:   Prose\n\n    Prose\n",
            "```\n!!! note\n\n    kept\n```\n",
            "::: my.module\n    options:\n      kept: true\n\n/// note | Prose\nProse\n///\n",
            "> [!tip]- Prose\n> Prose\n\n::: tip Prose\nProse\n:::\n\n:::tip[Prose]\nProse\n:::\n",
        ],
    );
}

#[test]
fn the_code_of_mdx_stays() {
    only_the_prose_changes(
        Format::Markdown,
        &[
            "import Tabs from 'kept';\nimport {\n  kept\n} from 'kept';\n\nProse\n\n{/* kept\n\nkept */}\n",
            "export const kept = () => {\n  kept();\n\n  return kept;\n};\n\nProse {props.kept} {/* kept */}\n",
            "<Tabs>\n  <Tab label=\"kept\">\n    Prose [Prose](kept)\n    ```\n    kept\n    ```\n\n    Prose\n  </Tab>\n</Tabs>\n",
            "<Card on={() => kept(\"a\")}>Prose</Card>\n\nProse <Foo.Bar style={{kept: 1, b: 2}} kept /> Prose\n",
            "<Image\n  src={require('kept')}\n  alt=\"kept\"\n/>\n\n<CodeBlock>\n{`kept\n\nkept`}\n</CodeBlock>\n",
        ],
    );
}

#[test]
fn templates_in_links_and_blocks_of_formulas_stay() {
    only_the_prose_changes(
        Format::Markdown,
        &[
            "Prose [Prose]({{< ref \"kept.md\" >}}) ![kept]({{ \"a.png\" | kept }}) [Prose]({{ site.url }}/kept)\n",
            "Prose [Prose](my file.md){:target=\"_blank\"} {{<kept a>}} [Prose][r]\n\n[r]: {{ site.url }}/kept\n",
            "{{< figure\n  src=\"kept\"\n>}}\n\n{% include a.html\n  b=\"kept\" %}\n\nProse\n{.kept #kept}\n",
            "{{< mermaid >}}\ngraph kept{a}\n\nkept\n{{< /mermaid >}}\nProse\n\n{{< math >}}\n\nProse\n",
            "$$\nkept\n\n- kept\n$$\n\nProse\n\n\\begin{align}\nkept \\\\\n\\end{align}\n\nProse\n",
            "(kept)=\n# Prose\n\nProse [@kept, p. 3] ++ctrl+c++ ![[kept.png]]\n",
        ],
    );
}

#[test]
fn an_element_without_an_end_tag_does_not_hide_the_rest_of_the_page() {
    only_the_prose_changes(
        Format::Html,
        &[
            "<p translate=no>kept <b>kept</b><p translate=no>kept<p>Prose",
            "<ul><li translate=no>kept<ol><li>kept</ol>kept<li>Prose<li class=notranslate>kept</ul>Prose",
            "<table><tr><td translate=no>kept<td>Prose<tr translate=no><td>kept<tr><td>Prose</table>",
            "<svg><title/><style/><text>kept</text></svg><p>Prose",
            "<script src='a.js'/>\n<p>Prose</p><script/>kept()</script>Prose",
        ],
    );
}

#[test]
fn server_code_formulas_and_icon_names_stay() {
    only_the_prose_changes(
        Format::Html,
        &[
            "<p>Prose<?php if ($a > 1) { echo '<b>kept</b>'; } ?>Prose<?= $b->kept ?></p>",
            "<p>Prose $$x^2$$ Prose \\[\na = b\n\\]</p>",
            "<a><i class='material-icons-outlined'>home</i> Prose</a>",
        ],
    );
}

#[test]
fn a_blank_page_of_a_site_comes_along() {
    let sim = echo();
    let bench = Bench::new(&sim);
    bench.write("site/index.html", "<p>Hello</p>");
    bench.write("site/blank.html", "\r\n");
    bench.run(translate(&["site", "--out", "out"])).ok();
    assert_eq!(bench.read("out/blank.html"), "\r\n");
}

#[test]
fn a_link_keeps_its_target_beside_other_square_brackets() {
    for source in ["See [1][the guide](guide.md) first\n", "See [the cell a[0][1] here](guide.md) first\n"] {
        let result = spliced(source, Format::Markdown, str::to_ascii_uppercase).text;
        assert!(result.starts_with("SEE") && result.ends_with("](guide.md) FIRST\n"), "{result}");
    }
}

//! A summary as points, each tied to the line that it rests on.

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::chunked::{self, Checked, ChunkTask, Gathered};
use super::grounding::{Source, Vocabulary, is_translation};
use super::material::{self, Line, Material, chunks};
use super::prompt::{Prompt, Reply, list_of, object, text_up_to};
use super::{Error, Worker, words};

const POINT_CHARS: usize = 240;
const POINTS_A_CHUNK: usize = 8;
/// A point is borne out if one line has this share of its words.
const SUPPORT: f64 = 0.3;
const MAX_KEY_TERMS: usize = 20;
const EXAMPLE: &[(&str, &str)] = &[(
    "1. Garden club minutes\n2. Tea was served at four.\n3. Frost killed 30 of the vines in May.\n4. Bo brought his dog.\n\
     5. We agreed to buy covers for $200.\n\nTask: Summarise.\nAt most 3 points.",
    r#"{"points":[{"point":"Frost killed 30 vines","line":3},{"point":"Covers will be bought for $200","line":5}]}"#,
)];

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Point {
    pub text: String,
    pub source: Line,
}

/// Summarises `material` in at most `max_points` points, in the order of the source.
pub async fn summarize(
    worker: &Worker,
    material: &Material,
    task: &str,
    chunk_lines: usize,
    max_points: usize,
) -> Result<Gathered<Point>, Error> {
    let summarizer = Summarizer { task, most: max_points.clamp(1, POINTS_A_CHUNK) };
    let reserved = summarizer.answer_tokens() + worker.tokens(task) + 280;
    let mut gathered = chunked::gather(worker, &summarizer, material, chunk_lines, reserved).await?;
    let mut seen = IndexSet::new();
    gathered.items.retain(|point| seen.insert(words::stems(&point.text)));
    gathered.items = narrow(worker, task, gathered.items, max_points.max(1)).await?;
    Ok(gathered)
}

/// The names and numbers in `points`, all of which were found in the source.
pub(super) fn key_terms(points: &[Point]) -> Vec<String> {
    let terms: IndexSet<_> = points.iter().flat_map(|point| words::names_and_numbers(&point.text)).collect();
    terms.into_iter().take(MAX_KEY_TERMS).map(String::from).collect()
}

struct Summarizer<'a> {
    task: &'a str,
    most: usize,
}

impl Summarizer<'_> {
    fn answer_tokens(&self) -> usize {
        90 * self.most + 40
    }
}

impl ChunkTask for Summarizer<'_> {
    type Item = Point;
    const STAGE: &'static str = "summarising";

    fn prompt(&self, lines: &[Line]) -> Prompt {
        let number = json!({"type": "integer", "minimum": 1, "maximum": lines.len()});
        let point = object([("point", text_up_to(POINT_CHARS)), ("line", number)]);
        // Short material gets few points, or the summary is a copy.
        let bytes: usize = lines.iter().map(|line| line.text.len()).sum();
        let most = self.most.min(2 + bytes / 160);
        Prompt {
            system: "Give only the facts that matter most: what happened, why, figures and decisions. Each point is one \
                short sentence in the task's language, with names and numbers exactly as written, and its line."
                .into(),
            examples: EXAMPLE,
            user: format!("{}\nTask: {}\nAt most {most} points.", numbered(lines.iter().map(|line| line.text.as_str())), self.task),
            schema: Some(object([("points", list_of(point, 1, most))])),
            max_tokens: self.answer_tokens(),
            ..Prompt::default()
        }
    }

    fn check(&self, lines: &[Line], reply: &Reply) -> Option<Checked<Point>> {
        #[derive(Deserialize)]
        struct Listed {
            points: Vec<Claim>,
        }
        #[derive(Deserialize)]
        struct Claim {
            point: String,
            #[serde(default)]
            line: usize,
        }
        let source = Source::new(lines);
        let known = Vocabulary::of(&format!("{}{}", material::join(lines), self.task));
        let (mut items, mut rejected) = (Vec::new(), Vec::new());
        for Claim { point, line } in reply.json::<Listed>()?.points {
            let text = words::clip(&point, POINT_CHARS);
            let closest = source.closest(&text);
            // Words can't tie a translated point to its line, so there the model's own number has to do.
            let is_translated =
                |&index: &usize| lines.get(index).is_some_and(|line| is_translation(&line.text, &text));
            let index = closest.filter(|&(_, share)| share >= SUPPORT).map(|(index, _)| index);
            let invented =
                source.invented(&text, self.task).or_else(|| index.and(known.invented_name(&text)));
            match (invented, index.or(line.checked_sub(1).filter(is_translated))) {
                (None, Some(index)) => items.push((index, Point { text, source: lines[index].clone() })),
                (invented, _) => rejected.push(invented.unwrap_or(&text).to_owned()),
            }
        }
        items.sort_by_key(|&(index, _)| index);
        Some(Checked { items: items.into_iter().map(|(_, point)| point).collect(), rejected })
    }
}

fn numbered<'a>(texts: impl Iterator<Item = &'a str>) -> String {
    (1..).zip(texts).map(|(number, text)| format!("{number}. {text}\n")).collect()
}

/// Has the model choose among points until `limit` are left. It rewrites none, so their checks still hold.
async fn narrow(
    worker: &Worker,
    task: &str,
    mut points: Vec<Point>,
    limit: usize,
) -> Result<Vec<Point>, Error> {
    while points.len() > limit {
        let room = worker.room(worker.tokens(task) + 8 * limit + 100);
        let groups = chunks(&points, 4 * limit.max(10), room, |point| worker.tokens(&point.text) + 3);
        let quota =
            |group: &[Point]| if groups.len() == 1 { limit } else { limit.min(group.len().div_ceil(2)) };
        let asked: Vec<_> = groups.iter().map(|group| choose(worker, task, group, quota(group))).collect();
        let chosen = worker.run_all("choosing points", asked).await?;
        let kept = groups
            .iter()
            .zip(chosen)
            .flat_map(|(group, chosen)| complete(group, chosen.unwrap_or_default(), quota(group)));
        let kept: Vec<_> = kept.collect();
        points = if kept.len() < points.len() { kept } else { complete(&kept, Vec::new(), limit) };
    }
    Ok(points)
}

/// Numbers of points, counted from 1.
async fn choose(worker: &Worker, task: &str, points: &[Point], count: usize) -> Result<Vec<usize>, Error> {
    #[derive(Deserialize)]
    struct Chosen {
        keep: Vec<usize>,
    }
    let number = json!({"type": "integer", "minimum": 1, "maximum": points.len()});
    let prompt = Prompt {
        system: format!(
            "Task: {task}\nChoose the {count} points that matter most, no two alike. Answer with their numbers: {{\"keep\":[…]}}"
        ),
        user: numbered(points.iter().map(|point| point.text.as_str())),
        schema: Some(object([("keep", list_of(number, 1, count))])),
        max_tokens: 8 * count + 20,
        ..Prompt::default()
    };
    Ok(worker.ask(&prompt).await?.json::<Chosen>().map_or_else(Vec::new, |chosen| chosen.keep))
}

/// The `chosen` points, made up to `count` with others from all over the source.
fn complete(points: &[Point], chosen: Vec<usize>, count: usize) -> Vec<Point> {
    let valid =
        chosen.into_iter().filter_map(|number| number.checked_sub(1)).filter(|&index| index < points.len());
    let spread = (0..count).map(|step| step * points.len() / count);
    let mut indexes: Vec<_> = valid.chain(spread).collect::<IndexSet<_>>().into_iter().take(count).collect();
    indexes.sort_unstable();
    indexes.into_iter().map(|index| points[index].clone()).collect()
}

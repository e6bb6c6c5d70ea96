//! Compares classification with TokenSavior's `table` strategy on one messy log, and prints a report in Markdown.
//! `scripts/versus-table.sh` runs it.

use std::cmp::Reverse;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use dsh_bench::backend::Error;
use dsh_bench::engine::delegate::{self, Body, Collect, Job, RowKind, Setting, TableRow, Worker};
use dsh_bench::engine::guard::Confinement;
use dsh_bench::engine::llm::{Budget, Usage};
use dsh_bench::engine::session::{Choice, Session};
use dsh_bench::store::{Home, config::Config};
use indexmap::IndexMap;
use rand::{SeedableRng, seq::SliceRandom};

const TASK: &str = "Group the errors by cause and count them";
/// Lines of the four commonest causes of the corpus, each made from this many wordings; and of its three rarest.
const COMMON: [usize; 4] = [46, 26, 22, 15];
const WORDINGS: usize = 6;
const RARE: [usize; 3] = [3, 2, 1];
/// The plugin's default mode.
const TABLE_CHUNK_LINES: usize = 120;
const TABLE_ROWS: usize = 12;
const MOST_TOKENS: u64 = 3_600;

struct Entry {
    cause: &'static str,
    message: &'static str,
}

#[tokio::main]
async fn main() -> Result<()> {
    let [_, endpoint, model, seconds] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("usage: versus_table ENDPOINT MODEL SECONDS");
    };
    let log = sample_log();
    let stamp = |(n, entry): (usize, &Entry)| {
        format!("2027-01-02 09:{:02}:{:02} {}", n / 3, n * 17 % 60, entry.message)
    };
    let lines: Vec<_> = log.iter().enumerate().map(stamp).collect();

    let scratch = tempfile::tempdir()?;
    let (home, config) = (Home::at(scratch.path()), Config::default());
    let endpoint = Some(endpoint.parse().map_err(anyhow::Error::msg)?);
    let choice = Choice { endpoint, model: Some(model.clone()), context: Some(8192), api_key: None };
    let confinement = Confinement::user(scratch.path(), &config.guard)?;
    let setting = Setting {
        home: &home,
        config: &config,
        choice: &choice,
        confinement: &confinement,
        deadline: None,
        on_progress: None,
    };
    let llm = Session::open(&home, &config, &choice).await?.llm;
    // Neither side pays for loading the model.
    llm.chat(llm.request(vec![dsh_bench::backend::Message::user("Hello")], 2)).await?;
    let llm = llm.within(Budget::of_time(Duration::from_secs(seconds.parse().context("SECONDS")?)));

    let collect = Collect { text: Some(lines.join("\n")), ..Collect::default() };
    let ours = delegate::run(Job { task: TASK.into(), collect, ..Job::default() }, setting).await?;
    let Body::Rows { rows } = ours.body else { bail!("classify returns rows") };
    let rows = rows.into_iter().flat_map(|row| if row.causes.is_empty() { vec![row] } else { row.causes });
    // A row without a cause in its label finds none.
    let rows = rows.map(|row| TableRow {
        example: if row.kind == RowKind::Cause { row.example.text } else { String::new() },
        cause: row.label,
        count: row.count,
    });
    let mut sides = vec![("dsh-bench", rows.collect::<Vec<_>>(), ours.usage)];

    let llm = llm.metered();
    match delegate::table(&Worker::new(&llm), TASK, &lines, TABLE_CHUNK_LINES, TABLE_ROWS).await {
        Ok(table) => sides.push(("table", table.rows, llm.usage())),
        Err(Error::OutOfBudget) => sides.push(("table (stopped by the time limit)", Vec::new(), llm.usage())),
        Err(error) => return Err(error.into()),
    }
    print_report(&log, &sides);
    Ok(())
}

fn sample_log() -> Vec<Entry> {
    let mut causes = IndexMap::<_, Vec<_>>::new();
    for (cause, message) in
        include_str!("../corpora/logs/web.tsv").lines().filter_map(|row| row.split_once('\t'))
    {
        causes.entry(cause).or_default().push(message);
    }
    causes.sort_by_cached_key(|_, messages| Reverse(messages.len()));
    let rarest = causes.iter().skip(causes.len() - RARE.len());
    let mut log = Vec::new();
    for ((&cause, messages), count) in causes.iter().zip(COMMON).chain(rarest.zip(RARE)) {
        log.extend(
            messages.iter().take(WORDINGS).cycle().take(count).map(|message| Entry { cause, message }),
        );
    }
    log.shuffle(&mut rand_chacha::ChaCha8Rng::seed_from_u64(1));
    log
}

/// The cause that a row's label names, or else that of the line that its example quotes.
fn cause_of(row: &TableRow, log: &[Entry]) -> Option<&'static str> {
    let (label, example) = (row.cause.to_lowercase(), delegate::shorten(&row.example));
    let likeness =
        |entry: &&Entry| (strsim::sorensen_dice(&delegate::shorten(entry.message), &example) * 100.0) as u32;
    let named = log.iter().find(|entry| label.contains(&entry.cause.to_lowercase()));
    named.or(log.iter().max_by_key(likeness).filter(|entry| likeness(entry) >= 50)).map(|entry| entry.cause)
}

struct Score {
    found: usize,
    sum: u64,
    count_error: u64,
    /// Lines in the largest row of their cause, at most as many as the cause has.
    gathered: u64,
}

fn score(rows: &[TableRow], log: &[Entry], truth: &IndexMap<&str, u64>) -> Score {
    let mut score =
        Score { found: 0, sum: rows.iter().map(|row| row.count).sum(), count_error: 0, gathered: 0 };
    for (&cause, &count) in truth {
        let counts: Vec<_> =
            rows.iter().filter(|row| cause_of(row, log) == Some(cause)).map(|row| row.count).collect();
        score.found += usize::from(!counts.is_empty());
        score.count_error += counts.iter().sum::<u64>().abs_diff(count);
        score.gathered += counts.into_iter().max().unwrap_or(0).min(count);
    }
    score
}

fn print_report(log: &[Entry], sides: &[(&str, Vec<TableRow>, Usage)]) {
    let mut truth = IndexMap::<_, u64>::new();
    log.iter().for_each(|entry| *truth.entry(entry.cause).or_default() += 1);
    let counts: Vec<_> = truth.iter().map(|(cause, count)| format!("{cause} {count}")).collect();
    println!("The log has {} lines: {}.\n", log.len(), counts.join(", "));
    println!(
        "| | causes found | rows | sum of the rows | count error by cause | in their cause's largest row | prompt tokens \
         | output tokens | seconds |\n|---|---|---|---|---|---|---|---|---|"
    );
    let scores: Vec<_> = sides.iter().map(|(_, rows, _)| score(rows, log, &truth)).collect();
    for ((name, rows, usage), Score { found, sum, count_error, gathered }) in sides.iter().zip(&scores) {
        let (causes, rows, Usage { prompt_tokens, output_tokens, seconds, .. }) =
            (truth.len(), rows.len(), usage);
        println!(
            "| {name} | {found} of {causes} | {rows} | {sum} | {count_error} | {gathered} | {prompt_tokens} \
             | {output_tokens} | {seconds:.0} |"
        );
    }
    let verdict = |is_met: bool| if is_met { "met" } else { "missed" };
    println!(
        "\nThe targets for dsh-bench: an exact sum, {}; no fewer causes than `table`, {}; under {MOST_TOKENS} tokens, {}.",
        verdict(scores[0].sum == log.len() as u64),
        verdict(scores[0].found >= scores[1].found),
        verdict(sides[0].2.prompt_tokens + sides[0].2.output_tokens < MOST_TOKENS),
    );
    for (name, rows, _) in sides {
        println!("\n## The rows of {name}\n");
        match rows.len() {
            0 => println!("None: it gave no row in the form that it was asked for."),
            _ => println!("| label | count | scored as |\n|---|---|---|"),
        }
        for row in rows {
            let label = delegate::clip(&row.cause, 80).replace(['`', '|'], " ");
            println!("| `{label}` | {} | {} |", row.count, cause_of(row, log).unwrap_or("none"));
        }
    }
}

//! Names in Chinese text, which has no spaces around them.

use super::line::Line;
use super::scan::Token;
use super::words::{self, Section};

/// Words that a person's name may follow.
pub const PEOPLE: [&str; 7] = ["用户", "客户", "会员", "员工", "账号", "操作员", "管理员"];
/// Common surnames, without those that begin everyday words (余额, 金额, 任务, 程序, 方式).
const SURNAMES: &str = "王李张刘陈杨黄赵吴周徐孙马朱胡郭何林罗郑梁谢宋唐韩冯邓曹彭曾肖田董袁潘蒋蔡杜叶苏魏吕丁沈姚卢姜崔钟谭陆汪范廖贾夏韦邹孟熊秦邱江尹薛闫雷侯龙陶黎贺顾毛郝龚邵钱戴莫孔汤欧";
/// As the third character, these begin the next word rather than end the name.
const AFTER_A_NAME: &str =
    "登注下支提修删创已的在于从请访查上退购添更取发申充尝认密余权未不无正被进执完连审导读保加打关重绑账订操";
const CHARACTER_BYTES: usize = 3;

/// Makes a token of the name in `用户张三登录` or `张三提交了订单`. Whether it varies is left to the comparison of lines.
pub fn split_off_name(line: &mut Line) {
    if line.text.is_ascii() {
        return;
    }
    let found =
        line.tokens.iter().enumerate().find_map(|(at, token)| Some((at, name_in(line.word(at)?)?, *token)));
    let Some((at, (start, end), token)) = found else { return };
    let cuts = [token.start, token.start + start as u16, token.start + end as u16, token.end];
    let pieces = cuts.windows(2).filter(|cut| cut[0] < cut[1]).map(|cut| Token {
        start: cut[0],
        end: cut[1],
        ..token
    });
    line.tokens.splice(at..=at, pieces);
    line.look_up_words();
}

fn name_in(run: &str) -> Option<(usize, usize)> {
    let after_person = PEOPLE.iter().find_map(|person| Some(run.find(person)? + person.len()));
    let start = after_person.unwrap_or(0);
    let mut name = run[start..].chars();
    name.next().filter(|&surname| SURNAMES.contains(surname))?;
    name.next()?;
    let end_after = |characters: usize| start + characters * CHARACTER_BYTES;
    let characters = match after_person {
        Some(_) => 2 + usize::from(name.next().is_some_and(|third| !AFTER_A_NAME.contains(third))),
        None => (2..=3).find(|&characters| {
            let verb = run.get(end_after(characters)..end_after(characters + 2));
            verb.is_some_and(|verb| words::is(verb, Section::Grammar))
        })?,
    };
    Some((start, end_after(characters)))
}

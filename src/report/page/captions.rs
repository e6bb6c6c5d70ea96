//! The words around the plots.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Language {
    #[default]
    English,
    Chinese,
}

pub struct Caption {
    pub title: &'static str,
    pub reading: &'static str,
    /// What gives the plot its data.
    pub command: &'static str,
}

impl Language {
    pub(super) fn pick<T>(self, english: T, chinese: T) -> T {
        match self {
            Self::English => english,
            Self::Chinese => chinese,
        }
    }

    /// In the order of the plots.
    pub(super) fn captions(self) -> [Caption; 5] {
        let caption = |[title, reading]: [&'static str; 2], chinese, command| {
            let [title, reading] = self.pick([title, reading], chinese);
            Caption { title, reading, command }
        };
        [
            caption(
                ["Speed by depth", "Tokens a second for one cold request, with 95% intervals."],
                ["速度与提示长度", "单个无缓存请求每秒处理的 token 数，含 95% 置信区间。"],
                "dsh-bench speed MODEL",
            ),
            caption(
                ["Recall by chunk size", "Log lines placed with their true cause, with 95% bands."],
                ["召回率与分块大小", "归入正确原因的日志行比例，色带为 95% 置信区间。"],
                "dsh-bench recall MODEL",
            ),
            caption(
                [
                    "Facts found in long prompts",
                    "One cell for each fact, by the prompt's length and the fact's place in it.",
                ],
                ["长提示中的事实检索", "每格代表一条事实，按提示长度和事实所在位置排列。"],
                "dsh-bench window MODEL",
            ),
            caption(
                ["Tool failures by class", "How the failed scenarios went wrong."],
                ["工具调用失败类型", "未通过的场景按失败原因分类。"],
                "dsh-bench tools MODEL",
            ),
            caption(
                [
                    "Where a request's tokens go",
                    "Estimated tokens of one request, before and after trimming.",
                ],
                ["请求的 token 去向", "单个请求在裁剪前后的估算 token 数。"],
                "dsh-bench serve --capture",
            ),
        ]
    }

    /// The layers that `verify` names.
    pub(super) fn layer(self, name: &str) -> &str {
        let chinese = match name {
            "tools" => "工具定义",
            "system text" => "系统提示",
            "context" => "上下文",
            "conversation" => "对话",
            "ledger" => "会话摘记",
            other => other,
        };
        self.pick(name, chinese)
    }
}

"""The one table of the names that a column, a field or a role goes by."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from pytest_aigate.util.words import with_plain_signs

_FIELDS = {
    "input": """input user_input question query prompt user_message messages request instruction
        user/customer/human+_query/_question/_prompt/_message/_text inputs ask problem
        input.value attributes.input.value /用户/客户/测试+问题/提问/输入/问句/消息 题目 题干
        問題 質問 入力 질문 입력""",
    "turns": "turns conversations conversation dialogue 对话 對話",
    "expected": """expected reference ground_truth ground_truths ideal truth gold 期望 预期 正解
        expected/reference/correct/ideal/golden/gold/best/true+_output/_answer/_response
        expected_result correct/expected+_label 标准/参考/正确/期望/预期+答案/回答/回复/输出/结果
        標準/參考/正確+答案 정답""",
    "output": """actual_output actual_answer response output output_text reply completion outputs
        actual/agent/assistant/bot/model/ai/llm/generated+_response/_answer/_reply/_output
        output.value attributes.output.value 输出 輸出 出力 출력
        实际/模型/机器人/客服/助手/系统/ai+回答/回复/答案/输出""",
    # In a set of tests this is the right answer, and in a log it is what the application said.
    "answer": "answer answers 答案 回答 回复 回覆 답변",
    "correction": "correction corrected_output 纠正 更正 修正答案",
    "id": "id case_id test_id test_case_id task_id 编号 用例编号 用例id 編號",
    "event_id": "event_id trace_id request_id call_id context.trace_id 请求id",
    "name": "name title test_name 名称 标题 用例名称",
    "description": "description comments comment notes scenario 描述 说明 备注 備註",
    "comment": "comment reason note feedback error 备注 反馈 原因",
    "type": "type kind event event_type signal 事件 事件类型 反馈类型 评价",
    "time": "time timestamp created_at recorded_at start_time request_time 时间 创建时间",
    "context": "context",
    "tags": "tags tag 标签 標籤",
    "category": "category categories topic slice group suite subject 分类 类别 主题 分類 類別",
    "files": "files attachments attachment images image image_path audio 附件 图片",
    "evidence": "retrieval_context retrieved_contexts contexts 检索结果 检索内容",
    "tool_calls": "tools_called tool_calls",
    "risk": "risk 风险 风险等级",
    "status": "status",
    "contains": "contains must/should+_contain/_include keywords /必须/应/应该+包含 关键词 关键字",
    "not_contains": """not_contains must_not/should_not+_contain/_include 禁用词 禁止词
        不/不能/不得/不应/禁止+包含/出现""",
    "rubric": "rubric criteria expected_outcome expectations 评分标准 评判标准",
    "tools": "tools expected_tools reference_tool_calls",
    "documents": "documents expected_documents reference_context_ids 期望文档 预期文档",
    "choices": "choices options 选项",
    "choice": "answer_key label target answer_index 正确选项",
    "passage": "passage context article 材料",
    "thumbs_down": "点踩 踩 差评 不满意",
    "thumbs_up": "点赞 赞 好评 满意",
    "human": "human humans human+_label/_labels/_score/_scores label labels 人工+评分/标注",
    "judge": "judge judge+_label/_score/_verdict",
    "output_a": "output_a a answer_a response_a output_1",
    "output_b": "output_b b answer_b response_b output_2",
    "rows": "goldens samples test_cases data rows items examples records results list 数据",
    "role": "role from speaker sender author 角色",
    "content": "content value text message 内容",
}
_ROLES = {
    "user": "user human customer client visitor 用户 客户 顾客",
    "assistant": "assistant ai agent bot chatbot gpt chatgpt model 助手 客服 机器人",
    "system": "system 系统",
    "developer": "developer",
    "tool": "tool observation",
    "function": "function",
    "function_call": "function_call",
}


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """`Case ID`, `caseId` and `case_id (required)` are one name."""
    return re.sub(r"\(.*\)|[\W_]", "", with_plain_signs(name).casefold())


def _spelled_out(text: str) -> tuple[str, ...]:
    """`a/b+c/d` stands for `ac`, `ad`, `bc` and `bd`."""
    parts = (word.partition("+") for word in text.split())
    names = (a + b for start, _, end in parts for a in start.split("/") for b in end.split("/"))
    return tuple(map(plain_name, names))


_NAMES = {field: _spelled_out(text) for field, text in _FIELDS.items()}
ROLE_OF = {name: role for role, text in _ROLES.items() for name in _spelled_out(text)}


def names_of(*fields: str) -> tuple[str, ...]:
    """Their plain names, the likeliest first. A field outside the table goes by its own."""
    return tuple(name for field in fields for name in _NAMES.get(field, [plain_name(field)]))


def keys_named(keys: Iterable[str], names: Sequence[str]) -> list[str]:
    """Those of the keys that go by one of these plain names, the likeliest first."""
    found = [key for key in keys if plain_name(key) in names]
    return sorted(found, key=lambda key: names.index(plain_name(key)))


def assigned(keys: Iterable[str], fields: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """The key that feeds each field. A key feeds one, and the earlier field chooses first."""
    free, found = list(keys), {}
    for field, names in fields.items():
        for key in keys_named(free, names)[:1]:
            found[field] = key
            free.remove(key)
    return found

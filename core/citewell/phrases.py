"""Citewell's own words in reports and progress, in English and Chinese."""

from typing import Any

from citewell.schemas.common import Event

# English, Simplified Chinese, and Traditional Chinese where a report shows the phrase.
_PHRASES: dict[str, tuple[str, ...]] = {
    "sources": ("Sources", "来源", "來源"),
    "gaps": ("Not established", "未能确认", "未能確認"),
    "inference": ("inference", "推断", "推斷"),
    "document": ("your document", "你的文档", "你的文件"),
    "snippet": ("search snippet only", "仅搜索摘要", "僅搜尋摘要"),
    "page_number": ("p. {number}", "第 {number} 页", "第 {number} 頁"),
    "digest": (
        "Digest: the most relevant passages, exactly as the sources have them.",
        "摘录：最相关的段落，均为来源原文。",
        "摘錄：最相關的段落，均為來源原文。",
    ),
    "counts": (
        "Claims checked against their sources: {supported} supported, {inference} marked as inference, "
        "{removed} removed.",
        "已对照来源核查各条论述：{supported} 条有依据，{inference} 条标为推断，{removed} 条已删除。",
        "已對照來源查核各條論述：{supported} 條有依據，{inference} 條標為推斷，{removed} 條已刪除。",
    ),
    "gap.nothing": ("{title}: no evidence was found.", "{title}：未找到依据。", "{title}：未找到依據。"),
    "gap.failed": (
        "{title}: could not be researched. {reason}",
        "{title}：未能完成调研。{reason}",
        "{title}：未能完成調研。{reason}",
    ),
    "gap.cut_off": (
        "{title}: the model's reply was cut off, so this may be incomplete.",
        "{title}：模型的回复被截断，内容可能不完整。",
        "{title}：模型的回覆被截斷，內容可能不完整。",
    ),
    "job.started": ("Started", "已开始"),
    "plan.ready": ("Planned: {sections}", "研究计划：{sections}"),
    "job.awaiting_approval": ("Waiting for the plan to be approved", "等待批准研究计划"),
    "job.approved": ("Plan approved", "研究计划已批准"),
    "job.waiting": ("Waiting: {reason}", "等待中：{reason}"),
    "job.finishing": ("Writing now, from what was found", "正在根据已有资料撰写"),
    "job.retried": ("Trying again", "正在重试"),
    "search.done": ("Searched for “{query}”: {hits} found", "已搜索“{query}”：{hits} 条结果"),
    "search.failed": ("The search for “{query}” failed: {reason}", "搜索“{query}”失败：{reason}"),
    "source.read": ("Read {title} ({site})", "已阅读 {title}（{site}）"),
    "source.failed": ("Could not read {url}: {reason}", "无法读取 {url}：{reason}"),
    "source.skipped": ("Left out {url}: {reason}", "已略过 {url}：{reason}"),
    "documents.read": ("Documents read: {count}", "已阅读 {count} 份文档"),
    "findings.kept": ("Passages kept for “{title}”: {count}", "为“{title}”保留了 {count} 个段落"),
    "section.evaluated": ("Still looking for: {gaps}", "继续查找：{gaps}"),
    "section.added": ("Added a section: {title}", "新增章节：{title}"),
    "section.dropped": ("Dropped a section: {title}", "删去章节：{title}"),
    "section.verified": (
        "Checked “{title}”: {supported} supported, {inference} inferred, {removed} removed",
        "已核查“{title}”：{supported} 条有依据，{inference} 条为推断，{removed} 条已删除",
    ),
    "job.completed": ("Finished", "已完成"),
    "job.partial": ("Finished in part: {reason}", "部分完成：{reason}"),
    "job.failed": ("Failed: {reason}", "失败：{reason}"),
    "job.cancelled": ("Cancelled", "已取消"),
}


def say(key: str, language: str, /, **values: Any) -> str:
    """Languages other than Chinese get English."""
    choices = _PHRASES[key]
    if not language.lower().startswith("zh"):
        return choices[0].format(**values)
    return choices[-1 if language == "zh-Hant" else 1].format(**values)


def describe(event: Event, language: str = "en") -> str | None:
    """An event in plain words, or None for one that tells a reader nothing new."""
    key, values = event.type, dict(event.data)
    if key == "job.ended":
        key, values["reason"] = f"job.{values['status']}", (values.get("error") or {}).get("message", "")
    elif key == "plan.ready":
        values["sections"] = " · ".join(section["title"] for section in values["sections"])
    elif key == "section.evaluated":
        if not (values["queries"] and values["gaps"]):
            return None
        values["gaps"] = " ".join(values["gaps"])
    return say(key, language, **values) if key in _PHRASES else None

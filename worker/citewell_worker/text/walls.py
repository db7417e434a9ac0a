"""Tells a page that stands in front of the content from the content itself."""

import re

from citewell_worker.text.terms import count_tokens

# Walls speak to the visitor. An article about them speaks of them, and at length.
_WALL = re.compile(
    r"""(enable|turn\ on|allow|activate)\ (javascript|js\b|cookies)
    |javascript\ (is|must\ be|seems\ to\ be|appears\ to\ be)
        \ (required|disabled|enabled|not\ (available|enabled))
    |(site|page|app|application)\ (requires|needs)\ javascript|without\ javascript\ enabled
    |(verify|verifying|confirm|prove|make\ sure|making\ sure)\ (that\ )?you(\ are|['’]re)
        \ (a\ )?(human|not\ a\ (ro)?bot)
    |are\ you\ a\ (robot|human)|i(\ am|['’]m)\ not\ a\ robot|press\ (&|and)\ hold\ to\ confirm
    |checking\ (your\ browser|if\ the\ site\ connection)|review\ the\ security\ of\ your\ connection
    |(complete|solve)\ the\ (security\ check|captcha|challenge\ below)|characters\ you\ see
    |unusual\ (traffic|activity)\ from\ your|you\ have\ been\ blocked|think\ you\ were\ a\ bot
    |you\ don['’]t\ have\ permission\ to\ access|incapsula\ incident|ray\ id:
    |before\ you\ continue\ to|we\ (value|care\ about|respect)\ your\ privacy|accept\ (all\ )?cookies
    |\b(we|(site|website))\ (and\ our\ (\d+\ )?partners\ )?uses?\ cookies|manage\ (your\ )?(cookie|consent)
    |(please\ )?(log|sign)\ ?in\ to\ (continue|view|read)|you\ are\ being\ redirected
    |[请請需].{0,8}([启啟]用|[开開][启啟]|打[开開]|允[许許]).{0,8}(javascript|js\b|cookie|[脚腳]本)
    |[请請].{0,8}(完成|[进進]行|通[过過]).{0,8}[验驗][证證]|[请請].{0,4}(拖[动動]|按住).{0,6}滑[块塊]
    |[请請][输輸]入.{0,8}[验驗][证證][码碼]|完成[验驗][证證][后後]
    |([确確][认認]|[验驗][证證])[您你](是真人|不是[机機]器人)
    |正在([检檢]查|[验驗][证證])[您你]
    |[您你]的?.{0,8}([访訪][问問]|[请請]求|[网網][络絡]).{0,6}([异異]常|[频頻]繁|[拦攔]截)
    |(我[们們]|本[网網]?站)使用\ ?cookie|(接受|同意)(所有|全部)\ ?cookie
    |登[录錄入][后後].{0,4}(查看|[继繼][续續])""",
    re.VERBOSE,
)
# These say it only when they are a whole line or title.
_NOTICE = re.compile(
    r"""\W*(((page|content|app|still)\ (is\ )?)?loading(\ (the\ |your\ )?\w+)?(\W+please\ wait)?|please\ wait
    |just\ a\ moment|one\ moment(,\ please)?|redirecting|access\ denied|attention\ required!.*|403\ forbidden
    |security\ check(point)?|robot\ check|human\ verification|pardon\ our\ interruption|client\ challenge
    |([页頁]面|[内內]容|[数數][据據])?(正在)?(努力|拼命)?(加[载載]|[载載]入|跳[转轉])中?(\W*[请請]稍[候后後等])?
    |[请請]稍[候后後等]|.{0,4}(安全|人[机機])[验驗][证證]|[环環]境[异異]常|[访訪][问問]被拒[绝絕])\W*""",
    re.VERBOSE,
)
_QUOTED = re.compile(r'"[^"]*"|“[^”]*”|「[^」]*」|`[^`]*`')
_LONGEST_WALL_TOKENS = 600


def is_wall(title: str, text: str, *, scripted: bool) -> bool:
    """Tell whether `text`, a page's main content, is only a challenge, a consent form or a placeholder.

    `scripted` says that the page has code which could fill it.
    """
    if count_tokens(text) > _LONGEST_WALL_TOKENS:
        return False
    wall = other = 0
    for paragraph in text.lower().split("\n"):
        if _WALL.search(_QUOTED.sub("", paragraph)) or _NOTICE.fullmatch(paragraph):
            wall += count_tokens(paragraph)
        elif not paragraph.startswith("#"):
            other += count_tokens(paragraph)
    if _NOTICE.fullmatch(title.lower()):
        return other < 60 + 3 * wall
    if wall:
        return other < 10 or other < 1.5 * wall
    return other < (8 if scripted else 0) or not text

"""The words that the checks must know. Chinese is in Simplified characters."""

import re

from citewell_worker.text.terms import terms


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _groups(lines: str) -> list[list[str]]:
    return [group.split() for group in lines.replace("\n", ";").split(";") if group.strip()]


def stem(word: str) -> str:
    return next(iter(terms(word)), word)


# Words that a rewording adds or drops freely.
FILLERS = _set(
    """
    a about according accordingly across actually numerous several owing due additionally again almost along
    already also although am among amongst an and another any approximately are around article as at be
    because been being besides both but by can currently did do does during each either even for from
    further furthermore had has have having he hence her here hers herself him himself his how however i if
    in including indeed inside instead into is it its itself just likewise meanwhile moreover my namely
    nearly nevertheless notably now of on onto or our out overall per rather really reportedly respectively
    roughly s separately she similarly since so some source sources specifically still such t than that the
    their them themselves then there therefore these they this those though through throughout thus to today
    too toward towards upon very via was we were what when where whereas whether which while whilst who whom
    whose why will with within would yet you your said records record evidence data findings notable worth
    versus vs compared against total says say states stated notes noted reports reported fact over under up
    least more less much many well could
    的 了 着 过 是 在 于 为 与 和 及 以及 并 并且 且 而 而且 或 或者 也 还 又 都 均 就 则 即 便
    将 已 已经 曾 曾经 被 把 由 对 从 自 向 到 至 以 之 其 该 此 这 那 这个 这些 那些 这种 这一 它
    他 她 他们 它们 她们 所 等 中 里 上 内 时 个 有 会 可 可以 能 能够 地 得 但 但是 不过 然而 因此
    所以 因为 由于 此外 另外 同时 其中 目前 当时 根据 据 按 按照 约 大约 左右 近 显示 表明 指出 表示 称
    报道 资料 来源 达 达到 分别 共 总共 第 进行 方面 来说 而言 一个 一种 乃 亦 仍 仍然 属于 作为 记载
    值得 值得注意 值得一提的是 注意 数据 据悉 例如 比如 于是 从而 因而 故而 鉴于 还有 相比 相比之下 总体
    总的来说
    """
)
PRONOUNS = _set("it its he his him she her they their them we our this these 它 他 她 其 该 此 这 本 我")
NEGATIONS = _set(
    """not no never none neither nor without cannot nobody nothing unable lack lacks lacked lacking fail fails
    failed hardly 不 没 未 无 非 勿"""
)
# These hold a negation's word or character, and deny nothing.
NOT_NEGATIONS = (
    r"not only|not just|no (?:more|less|fewer) than|not (?:more|less) than|\bNo\. ?\d|or not\b"
    "|不[仅但过断少久同错管论得不到足]|不超过|不低于|非[常洲]|[南除莫是]非|未来|无[论线数疑锡]|[淹沉埋出]没|没[收落]"
)

# Each group is read as one word.
_SYNONYMS = """
    increase rise rose risen grow grew grown growth climb jump gain raise expand
    decrease fall fell fallen drop decline reduce reduction cut shrink shrank
    begin began begun start commence; end finish conclude complete; found establish create creation
    build built construct construction; buy bought purchase acquire acquisition; sell sold sale
    show shown demonstrate indicate reveal; use utilize utilise employ usage; big large huge
    bigger larger greater; biggest largest greatest; small little tiny; main primary chief principal major
    mainly primarily mostly largely chiefly; often frequently commonly; usually typically generally normally
    need require requirement; help assist aid; get got obtain receive; give gave given provide offer supply
    make made produce manufacture production; include contain comprise consist; call name term dub known
    locate situate lie; cost price charge fee; company firm business; city town; country nation
    people person individual resident inhabitant; study research
    researcher scientist; allow permit let enable
    launch release introduce unveil; win won; lose lost loss; die died death; write wrote written author
    lead led head; hold held; take took taken; become became; run ran operate; keep kept retain maintain
    choose chose chosen select pick; important significant crucial vital essential
    fast quick rapid; try attempt; think thought believe
    annual yearly annually; earlier before prior previously; later after following afterwards subsequently
    different distinct; common widespread; area region zone; cause trigger; discover detect identify
    fix resolve repair; issue problem bug; stop halt suspend; improve enhance; part portion
    may might possibly perhaps; worker employee staff; car vehicle; film movie; pay paid; go went gone
    come came; see saw seen; know knew; meet met; leave left; send sent; spend spent; child children; man men
    增长 增加 上升 上涨 提高 提升 增至 升至; 下降 减少 降低 下跌 下滑 降至
    成立 创立 创办 创建 建立 设立; 建造 修建 兴建 建设
    位于 坐落 地处; 使用 采用 利用 运用; 公司 企业; 开始 起初
    包括 包含; 发布 推出 发表; 收购 购买; 去世 逝世 病逝
    获得 取得 得到; 称为 叫做 称作 名为; 导致 造成 引起; 需要 必须
    担任 出任; 价格 售价; 生产 制造; 认为 以为; 拥有 具有
    地区 区域; 成为 变成; 通常 往往 一般; 著名 知名
    重要 关键; 许多 大量 很多; 研发 开发 研制; 营收 收入; 开通 通车
"""
SAME = {stem(word) if word.isascii() else word: group[0] for group in _groups(_SYNONYMS) for word in group}


def key_of(word: str) -> str:
    """What a lower-case word is compared by."""
    root = stem(word) if word.isascii() else word
    return SAME.get(root, root)


_OPPOSITES = """
    increase decrease; before after; more less; more fewer; most least; higher lower; highest lowest; high low
    larger smaller; largest smallest; large small; above below; over under; win lose; buy sell; first last
    north south; east west; northern southern; eastern western
    import export; begin end; open close; best worst
    better worse; faster slower; longer shorter; maximum minimum; accept reject; approve reject; allow forbid
    allow ban; support oppose; include exclude
    enable disable; success failure; profit loss; positive negative
    older younger; oldest youngest; cheap expensive; strong weak; majority minority; always rarely; born died
    all some; always sometimes; must may; earliest latest; early late; public private; up down; true false
    增 减; 升 降; 涨 跌; 增 降; 高 低; 多 少; 大 小; 前 后
    早 晚; 胜 败; 买 卖; 南 北; 东 西; 快 慢; 强 弱; 长 短; 盈 亏
"""
OPPOSITES = [(key_of(one), key_of(other)) for one, other in _groups(_OPPOSITES)]

# Each group names one place, its people included.
_PLACES = """
    us usa america american states; uk britain british kingdom; eu europe european; netherlands dutch holland
    france french; spain spanish; denmark danish dane; sweden swedish swede; finland finnish finn
    poland polish pole; switzerland swiss; greece greek; ireland irish; wales welsh; scotland scottish scot
    england english; norway norwegian; portugal portuguese; germany german; turkey turkish turk; thailand thai
    belgium belgian; china chinese prc; italy italian; canada canadian; mexico mexican; peru peruvian
    hungary hungarian; ukraine ukrainian; philippines filipino; rome roman; soviet ussr; argentina argentine
"""
PLACES = {word: group[0] for group in _groups(_PLACES) for word in group}

# A common surname, or a character with which foreign names are spelled.
NAME_LIKE = re.compile(
    "^[王李张刘陈杨黄赵吴周徐孙马朱胡郭何林罗郑梁谢宋唐许韩冯邓曹彭曾肖田董袁潘蒋蔡余杜叶程苏魏吕丁沈姚卢姜"
    "崔钟谭陆汪范廖贾夏韦傅邹孟熊秦邱江尹薛阎段雷侯史陶黎贺顾毛郝龚邵钱严戴莫孔汤]"
    "|[斯尔克德特姆尼亚拉罗维夫诺瓦伊奥萨娜莱兹迪]"
)

# Abbreviations and titles that writers supply themselves.
GENERIC = _set(
    """ai api ceo cfo cto cpu gpu ram ssd gdp usd eur gbp
    rmb cny url http https json sql pdf html os pc tv it id
    ev llm ml ui ux faq ok ip dna rna r d q h fy yoy cagr
    ipo saas sdk cli utc ad bc bce ce n a i x v mr mrs ms dr
    prof inc ltd co corp llc st jr vs tbd celsius fahrenheit internet web"""
)

# A capital does not make these a name, as at the start of a sentence or a table's cell.
_ORDINARY = """
    ability able access account act action activity add adult advantage age agency agree ahead aim air all
    amount analysis analyst annual answer anyone apart apply approach area argue aside ask assume attack
    audit available average avoid back bad bank base basic battery benefit best better between beyond bill
    board body book bottom brief bring budget capacity capital care carry case cash cause cell centre center
    certain change cheap cheaper cheapest check choice citizen claim class clear client close cloud code
    cold combine come common compare concern condition confirm consider contrast control count course court
    cover critic current custom customer cycle daily damage data date day deal debt default delay demand
    depend design despite detail develop different direct disk doctor down drive due early earn economy
    effect effort electric else energy engine engineer enough entry error estimate event every everyone
    evidence exact example except exist expect expert export extra factor failure family fare far fast
    feature few fewer field figure file final find firm fix flat follow food force forecast form former free
    full fund future gas general goal good government group growth half hard hardware health heat heavy high
    higher history home hospital hour house household human idea impact import income industry initial input
    interest investor issue item job join judge key kind labour labor land language last late latest law
    lead leader learn length level life light like likely limit line list little live load local log long
    look low lower maker manage margin market material maximum mean measure median medium member memory
    method minimum mixed mode model modern money month monthly most move multiple name nature near need net
    network new newer news next normal note nothing number official oil old older once online only open
    operator option order other output outside overall own owner page paid paper parent part partial
    participant party passenger past patient peak percent period place plan plant plus point police policy
    poor popular population possible power present president pressure private problem process product
    professor profit program project proposal public put quality quarter query question range rare rate read
    real reason recent record region regulator rely remain rent report request response rest result return
    revenue review right risk role route rule run safety same sample scale school score season security see
    seller server service set several share ship short side simple single site size slow smaller software
    solar someone soon source space speed staff stage standard state status step stock storage store strong
    student success summary supplier support survey switch system table take target task tax team test text
    ticket time together tool top total trade traffic train travel treat trend trial true turn type typical
    unclear unit unknown unless unlike unlimited until update user value various vendor version versus view
    visitor volume vote wage war water way weak week weight whatever whole wide wind winter summer spring
    autumn woman women word work world worse worth year yes young
"""
ORDINARY = frozenset(map(key_of, _ORDINARY.split())) | frozenset(SAME.values())

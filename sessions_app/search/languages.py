"""The languages that search knows: their commonest words, and how to tell them apart.

Each is named as its Snowball stemmer is. One with a script of its own is known by that, word by
word. Those in Latin letters are known by the common words of the whole text.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain

from sessions_app.search.english import STOP_WORDS

ENGLISH = "english"
_COMMON = {
    "czech": """a ale by byl byla co do je jak jako jsem jsou k kde kdo kdy která které který má na
        ne nebo není o od po pro při s se si tak to u v ve z za že""",
    "danish": """af at blev de den der det du efter eller en er et for fra han har hun hvad hvem
        hvor hvordan hvornår i ikke jeg kan med men og om på sig skal som til var vi""",
    "dutch": """aan als bij dan dat de deze die dit door een en er geen heeft het hij hoe ik in is
        maar met naar niet of om ook op te uit van voor waar wanneer was wat werd wie zijn""",
    "finnish": """ei eivät hän ja joka jos kanssa kuin kuka kun milloin minä missä miten mikä mitä
        mutta myös ole oli on ovat se sekä tai tämä älä että""",
    "french": """a à au aux avec ce ces cette combien comment d dans de des du elle en est et été
        il ils je l la le les mais ne nous ou où par pas pour qu quand que quel quelle qui sa se ses
        son sont sur un une vous""",
    "german": """aber als am an auch auf aus bei das dass dem den der des die du durch ein eine
        einem einen einer er es für hat haben ich im in ist kein keine mit nach nicht oder sich sie
        sind um und vom von wann war waren warum was welche welchem welchen welcher welches wer
        werden wie wir wird wo wurde wurden zu zum zur""",
    "hungarian": """a az azt csak de egy el és ez hogy hogyan hol is ki már meg mi mikor mint nem
        nincs vagy van volt""",
    "indonesian": """ada adalah akan apa atau bagaimana dalam dan dari dengan di ini itu jangan
        kami kapan ke mana pada saya siapa tidak untuk yang""",
    "italian": """a al alla che chi come con cosa da dei del della di dove e è gli ha i il in l la
        le lo ma nel nella non per più quale quando si sono su un una""",
    "norwegian": """av at ble de den det du eller en er et etter for fra han har hun hva hvem hvor
        hvordan i ikke jeg kan med men når og om på seg skal som til var vi å""",
    "polish": """a ale był była co czy dla do gdzie i jak jest kiedy kto która które który na nie
        o od oraz po przez są się to w z za że""",
    "portuguese": """a ao as com como da das de do dos e é ela ele em eu foi mais mas na não no o
        onde os ou para pela pelo por qual quando que quem são se seu sua um uma""",
    "romanian": """a al ale care când ce cine cu cum dar de din este fost în la mai nu o pe pentru
        sau să se sunt și un unde""",
    "spanish": """a al como cómo con cuál cuándo de del dónde el él en es está fue la las lo los más
        no o para pero por que qué quién se son su sus un una y yo""",
    "swedish": """att av de den det du eller en ett för från han har hon hur i inte jag kan med men
        när och om på sig ska som till vad var vem vi är""",
    "turkish": """ama bir bu çok da daha de değil gibi hangi her için ile kaç kadar kim mi mı nasıl
        ne neden nerede o olan olarak sonra şu var ve veya yok""",
    "russian": """а бы был была были было быть в во все вы где да для до его ее её если есть же за
        и из или их к как какая какие каким каких какое какой когда кто ли мы на не нет но о об он
        она они от по почему при с сколько со так то только ты у что чем чего это я""",
    "arabic": """ان او اي اين الى التي الذي الذين بعد بين ثم ذلك على عن في قد كان كانت كل كم كيف
        لا لم لماذا لن ما ماذا متى مع من هذا هذه هل هو هي و""",
}
COMMON_WORDS = {ENGLISH: STOP_WORDS} | {name: frozenset(s.split()) for name, s in _COMMON.items()}
ANY_COMMON_WORD = frozenset[str]().union(*COMMON_WORDS.values())

_SCRIPTS = re.compile(
    "(?P<greek>[\u0370-\u03ff])|(?P<russian>[\u0400-\u052f])|(?P<armenian>[\u0530-\u058f])"
    "|(?P<arabic>[\u0600-\u06ff])|(?P<hindi>[\u0900-\u097f])|(?P<tamil>[\u0b80-\u0bff])"
)
LATIN = frozenset(COMMON_WORDS.keys() - _SCRIPTS.groupindex.keys())
_IN_LATIN_LETTERS = re.compile("[a-z\u00df-\u024f\u1e00-\u1eff]+")

_SPEAKERS: dict[str, list[str]] = defaultdict(list)
for _name in LATIN:
    for _word in COMMON_WORDS[_name]:
        _SPEAKERS[_word].append(_name)

FEW_WORDS = 8
"""A text this short may be prose although it has no common word. A longer one is data."""
MARGIN = 0.75
"""A language with this share of the leader's common words may be the text's as well."""


def script_language(word: str) -> str | None:
    """Name the language by which to stem a word that is not in Latin letters, if there is one."""
    return found.lastgroup if (found := _SCRIPTS.match(word)) else None


def is_latin(word: str) -> bool:
    return _IN_LATIN_LETTERS.fullmatch(word) is not None


def latin_languages(words: Iterable[str]) -> frozenset[str]:
    """Return the languages that a text's words in Latin letters may be in. Give them in lower case.

    A few words without a common one may be in any.
    """
    distinct = set(words)
    common = filter(is_latin, _SPEAKERS.keys() & distinct)
    votes = Counter(chain.from_iterable(map(_SPEAKERS.__getitem__, common)))
    if not votes:
        return LATIN if sum(map(is_latin, distinct)) <= FEW_WORDS else frozenset({ENGLISH})
    most = max(votes.values())
    return frozenset(name for name, count in votes.items() if count >= MARGIN * most)


def common_words(languages: frozenset[str]) -> frozenset[str]:
    """The words that say nothing in a text with these Latin languages. English wins a tie."""
    own = {ENGLISH} if ENGLISH in languages else languages
    return frozenset[str]().union(
        *(COMMON_WORDS[name] for name in own | (COMMON_WORDS.keys() - LATIN))
    )

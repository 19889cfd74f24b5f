"""English stop words, and the irregular forms that no stemmer knows."""

_STOP_WORDS = """
    a about after all also am an and any are as at be been before being both but by can could d
    did do does doing don during each for from had has have having he her here hers him his how i
    if in into is it its just ll m me might more most my no nor not of off on once only or other
    our out over own re s shall she should so some such t than that the their them then there
    these they this those through to too under until up us ve very was we were what when where
    which while who whom whose why will with would you your
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())

_IRREGULAR = """
    begin began begun, break broke broken, bring brought, build built, buy bought, catch caught,
    child children, choose chose chosen, come came, draw drew drawn, drive drove driven,
    eat ate eaten, fall fell fallen, feel felt, find found, fly flew flown,
    forget forgot forgotten, get got gotten, give gave given, go went gone goes going,
    grow grew grown, hear heard, hold held, keep kept, know knew known, lose lost, make made,
    meet met, pay paid, person people, run ran, say said, see saw seen, sell sold, send sent,
    speak spoke spoken, spend spent, take took taken, teach taught, tell told, think thought,
    win won, write wrote written
"""
BASE_FORMS = {form: forms[0] for forms in map(str.split, _IRREGULAR.split(",")) for form in forms}

"""What recall knows of English. Other languages are matched by rarity alone."""

import re

import Stemmer

stemmer = Stemmer.Stemmer("english", maxCacheSize=0)

# Words that shape a question and say nothing of its subject. A small account has too few memories to
# show that they are common.
_FUNCTION_WORDS = """
a about after again all also am an and any anything are as at be because been before being both but by can
could d did do does doing done during each ever for from had happen has have having he her hers him his how i
if in into is it its just kind ll m many me might more most much my no nor not of off on once only or
other our ours out over re s she should so some something sort such t than that the their theirs them
then there these they thing this those through to too under until up us ve very was we
were what when where which while who whom whose why will with would you your yours
"""
FUNCTION_WORDS = _FUNCTION_WORDS.split()
FUNCTION_STEMS = frozenset(stemmer.stemWords(FUNCTION_WORDS))
# Too common to be worth their room in an index.
UNINDEXED = frozenset(
    ("a", "and", "for", "i", "in", "is", "my", "of", "s", "that", "the", "to", "with", "you")
)

# The forms that a suffix stemmer cannot join. A question says "did you buy" where a memory says "bought".
_FORMS = """
become:became begin:began,begun break:broke,broken bring:brought build:built buy:bought catch:caught
child:children choose:chose,chosen come:came deal:dealt draw:drew,drawn drink:drank drive:drove,driven
eat:ate,eaten fall:fell,fallen feed:fed feel:felt fight:fought find:found fly:flew,flown foot:feet
forget:forgot,forgotten freeze:froze,frozen get:got,gotten give:gave,given go:went,gone,goes
grow:grew,grown hang:hung hear:heard hide:hid,hidden hold:held keep:kept know:knew,known lead:led
learn:learnt lend:lent lose:lost make:made man:men mean:meant meet:met mouse:mice pay:paid
person:people ride:rode,ridden run:ran say:said see:saw,seen seek:sought sell:sold send:sent shoot:shot
sing:sang,sung sit:sat sleep:slept speak:spoke,spoken spend:spent stand:stood steal:stole,stolen
swim:swam take:took,taken teach:taught tell:told think:thought throw:threw,thrown tooth:teeth
understand:understood wake:woke,woken wear:wore,worn win:won woman:women write:wrote,written
"""
IRREGULAR = {
    form: base for base, forms in (entry.split(":") for entry in _FORMS.split()) for form in forms.split(",")
}

FIRST_PERSON = frozenset(("i", "me", "my", "we", "our"))

# The words with which a memory says when something happened.
_RELATIVE_TIME_WORDS = "ago yesterday today tonight tomorrow recent last next since week weekend month year"
_CALENDAR_WORDS = """
summer winter monday tuesday wednesday thursday friday saturday sunday
january february march april june july august september october november december
"""
RELATIVE_TIME_STEMS = frozenset(stemmer.stemWords(_RELATIVE_TIME_WORDS.split()))
TIME_STEMS = RELATIVE_TIME_STEMS.union(stemmer.stemWords(_CALENDAR_WORDS.split()))

# And those with which it says that a fact has changed.
_CHANGE_WORDS = """
now instead anymore longer new change update correction move relocate switch replace swap rename migrate
upgrade downgrade raise lower increase reduce extend shorten postpone reschedule push
"""
CHANGE_STEMS = frozenset(stemmer.stemWords(_CHANGE_WORDS.split()))

ASKS_WHEN = re.compile(r"^\W*when\b|\bhow long\b|\b(?:what|which) (?:year|month|week|day|date|time)\b")
ASKS_FOR_LATEST = re.compile(
    r"\b(?:current(?:ly)?|latest|newest|now(?:adays)?|these days|most recent(?:ly)?)\b"
)
ASKS_FOR_EARLIER = re.compile(
    r"\b(?:previous(?:ly)?|original(?:ly)?|initial(?:ly)?|former(?:ly)?|used to|old|earlier|before|first)\b"
)

"""What other pages need in order to lead to cases and rehearsals."""

from django import template

from agents_app.rehearsal.access import may_read_cases
from agents_app.rehearsal.results import rehearsal_of
from agents_app.rehearsal.steps import is_of_a_step
from sessions_app.access.policy import Principal

register = template.Library()
register.filter(is_of_a_step)
register.filter(rehearsal_of)


@register.filter
def may_save_cases(principal: Principal) -> bool:
    return principal.is_operator and may_read_cases(principal)

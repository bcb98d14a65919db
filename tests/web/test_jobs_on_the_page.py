"""The page's list of jobs, in Chromium."""

from playwright.sync_api import expect

from csm_core.jobs.resources import QUICK_RECOGNITION, RECOGNITION, WRITING
from harness.server import eventually
from tests.support.held import resources_held
from tests.support.page import MARKUP, alert, click, give_file, go, ready, turns


def jobs(page):
    return page.get_by_role("group", name="Jobs")


def test_a_split_is_listed_on_every_tab_and_can_be_cancelled_and_begun_again(page, desk, talk):
    owner = desk.workspace.job_owner
    with resources_held(desk.studio.jobs, owner, RECOGNITION, QUICK_RECOGNITION):
        give_file(page, "Upload a turn", talk)
        expect(jobs(page)).to_contain_text("Listening to turn 1")
        expect(jobs(page)).to_contain_text("Waiting")
        page.reload()
        go(ready(page), "Settings")
        expect(jobs(page).locator(".job")).to_have_css("display", "flex")
        click(jobs(page), "Cancel: Listening to turn 1")
        expect(jobs(page)).to_be_empty()
    assert (desk.transcribing, desk.texts) == ({}, [""])
    go(page, "Conversation")
    click(turns(page).first, "Try Whisper again")
    expect(turns(page)).to_have_count(4)


def test_an_export_is_cancelled_by_its_button_or_by_leaving(page, desk, voices):
    desk.record(0, voices["John"], MARKUP)
    owner = desk.workspace.job_owner
    go(page, "Export")
    with resources_held(desk.studio.jobs, owner, WRITING):
        click(page, "Download")
        expect(jobs(page)).to_contain_text(f"Exporting {desk.now.name}")
        jobs(page).get_by_role("button").click()
        expect(alert(page, f"Exporting {desk.now.name} was cancelled.")).to_be_visible()

        click(page, "Download")
        expect(jobs(page)).to_contain_text("Exporting")
        with page.expect_event("dialog") as asking:
            page.close(run_before_unload=True)
        asking.value.accept()
        eventually(lambda: not desk.studio.jobs.shown_to(owner))


def test_tabs_that_are_first_opened_during_an_outage_work_afterwards(page):
    refused = []
    page.route("**/{talk,recorder}/main.js*", lambda route: refused.append(route.abort()))
    for name in ("Talk", "Voices"):
        refused.clear()
        go(page, name)
        eventually(lambda: page.wait_for_timeout(1) or refused)
    page.unroute_all()
    expect(page.get_by_role("button", name="Record a voice")).to_be_visible()
    go(page, "Talk")
    expect(page.get_by_role("button", name="Start talking")).to_be_visible()

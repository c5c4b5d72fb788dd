"""A list makes the default security group of the project that it is of, and takes the writer only for that."""

import pytest


@pytest.mark.parametrize("path", ["/security-groups", "/security-group-rules"])
def test_only_the_first_list_takes_the_writer(cloud, monkeypatch, path):
    api, write, writers = cloud.member, cloud.server.database.write, []

    def noting(work, *arguments, **options):
        writers.append(getattr(options.get("caller"), "project_id", None))
        return write(work, *arguments, **options)

    monkeypatch.setattr(cloud.server.database, "write", noting)

    assert api.get(path) == api.get(path) != []
    assert writers.count(api.project_id) == 1


def test_only_an_administrator_s_list_makes_another_project_s(cloud):
    admin, project_id = cloud.admin, cloud.admin.create("v3/projects", name="shop")["id"]

    assert cloud.member.get(f"/security-groups?project_id={project_id}") == []
    assert project_id not in {it["project_id"] for it in admin.get("/security-groups")}
    assert [it["name"] for it in admin.get(f"/security-groups?project_id={project_id}")] == ["default"]
    assert admin.get("/security-groups?project_id=nobody") == []

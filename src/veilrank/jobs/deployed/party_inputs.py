"""Loading one party's files for its roles, and the fingerprint that ties checkpoints to them."""

import hashlib
import json
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from veilrank.config.job import Role, RoleKind
from veilrank.crypto.randomness import digest
from veilrank.crypto.texts import Texts
from veilrank.errors import InputError, Reason
from veilrank.jobs import models
from veilrank.jobs.deployed.deployment import Deployment
from veilrank.jobs.deployed.founding import read_label_secret
from veilrank.jobs.inputs import FeatureInput, FeatureSource, LabelInput, LabelPrivacy, LocalSource
from veilrank.jobs.loading import load_for_part
from veilrank.jobs.methods.registry import method_for
from veilrank.storage import Archive
from veilrank.tables.binning import TableBins
from veilrank.tables.load import load_labels, load_opt_outs


@dataclass(frozen=True)
class Scoring:
    """What `score` uses in place of the party file's entries."""

    model: Path | None = None  # the `out` of the training run
    out: Path | None = None
    features: Path | None = None
    labels: Path | None = None
    customers: Path | None = None  # a bare list, even if training had a label column


@dataclass(repr=False)
class PartyInputs:
    by_role: dict[Role, LabelInput | FeatureInput] = field(default_factory=dict)
    fingerprint: bytes = b""


def load_inputs(
    deployment: Deployment, scoring: Scoring | None, resources: ExitStack
) -> PartyInputs:
    """`resources` keeps a cluster's workers for as long as the inputs are in use."""
    own, job, party = deployment.own, deployment.job, deployment.party
    exact, instead = job.settings.case_sensitive_ids, scoring or Scoring()
    # A resumed run does not align again, so the limits that alignment enforces count too.
    limits = json.dumps([own.policy.min_rows, own.policy.min_group])
    # Without defaults, so that a checkpoint still fits after a release adds a setting.
    texts = *(each.model_dump_json(exclude_defaults=True) for each in (job, own.table)), limits
    parts, inputs = [text.encode() for text in texts], PartyInputs()

    opt_outs = Texts.of([])
    if own.opt_outs:
        if party not in job.data_holders:
            raise InputError("The coordinator sees no ids. Give opt_outs to a data holder.")
        opt_outs = load_opt_outs(own.opt_outs, own.table, exact)
        parts.append(_digest_of(own.opt_outs))

    if party == job.label_holder:
        path = _named(instead.customers or instead.labels or own.labels, "labels", "label")
        options = own.table.model_copy(update={"label": None}) if instead.customers else own.table
        table = load_labels(path, options, exact, allow_empty=scoring is not None)
        parts.append(_digest_of(path))
        privacy = None
        if job.settings.method == "deep" and not scoring:
            privacy = LabelPrivacy(own.policy.epsilon, read_label_secret(deployment.folder))
            parts += [repr(privacy.epsilon).encode(), privacy.secret]
        given = LabelInput(table, opt_outs, _part(deployment, scoring, "label-holder"), privacy)
        if not scoring:
            _check_labels(deployment, given)
        inputs.by_role[Role("label-holder", party)] = given

    if party in job.feature_holders:
        path = _named(instead.features or own.features, "features", "feature")
        part = _part(deployment, scoring, "feature-holder")
        source = _feature_source(deployment, path, part, resources)
        parts.append(_digest_of(path))
        inputs.by_role[Role("feature-holder", party)] = FeatureInput(source, opt_outs, part)

    inputs.fingerprint = digest(*parts)
    return inputs


def _feature_source(
    deployment: Deployment, path: Path, part: Archive | None, resources: ExitStack
) -> FeatureSource:
    options, cluster, settings = (
        deployment.own.table,
        deployment.own.cluster,
        deployment.job.settings,
    )
    if settings.method == "deep":
        from veilrank.jobs.methods.deep import require_torch

        require_torch()
        if cluster:
            raise InputError("The method deep runs on one machine. Remove [cluster] for this job.")
    if part and options.columns is not None:
        for name in part.get("bins", TableBins).kinds.keys() - set(options.columns):
            raise InputError(
                f"The model uses the column {name!r}, which `columns` under [table] no longer "
                "offers. Offer it again, or train a new model.",
                Reason.POLICY,
            )
    exact = settings.case_sensitive_ids
    if cluster is None:
        return LocalSource(load_for_part(path, options, exact, part))
    from veilrank.jobs.cluster.source import open_cluster_source

    opened = open_cluster_source(cluster.scheduler, cluster.tls, path, options, exact, part)
    return resources.enter_context(opened)


def _check_labels(deployment: Deployment, given: LabelInput) -> None:
    """Refuse now what would otherwise stop the job after everyone has gathered."""
    if deployment.party in deployment.job.feature_holders and given.table.labels is None:
        raise InputError(
            "A label holder that brings columns needs a label column, since only the people in "
            "its table can be rows. Set `label` under [table]."
        )
    method_for(deployment.job.settings).groups(given)


def _part(deployment: Deployment, scoring: Scoring | None, kind: RoleKind) -> Archive | None:
    if scoring is None:
        return None
    part = models.read_part((scoring.model or deployment.own.out) / deployment.party, kind)
    models.check_fits(part, deployment.job, deployment.party)
    return part


def _named(path: Path | None, key: str, holder: str) -> Path:
    if path is None:
        raise InputError(f'We are a {holder} holder in this job. Add {key} = "FILE" to our file.')
    return path


def _digest_of(path: Path) -> bytes:
    if path.is_dir():  # of Parquet parts
        return digest(*map(_digest_of, sorted(path.iterdir())))
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
